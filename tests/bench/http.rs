//! Calls a second over HTTP: directly, through nginx and through Callgate, in both eras of MCP.

use std::io;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::http_client::{Session, connect};
use crate::listener::Listener;
use crate::peers::{MODERN_REVISION, REVISION};
use crate::route::Route;
use crate::stdio::median_and_p99;
use crate::wire::{self, Connection};

const ROUTE: Route = Route::ShellGuard;
const CONNECTIONS: usize = 16;
const ROUNDS: usize = 12;
const ROUND: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(20);

/// One row of the report.
struct Runner<'a> {
    listener: &'a Listener,
    revision: &'static str,
    clients: Vec<(Session, Connection)>,
    times: Vec<Duration>,
    elapsed: Duration,
}

pub(crate) fn run() -> io::Result<()> {
    let server = Listener::server()?;
    let callgate = Listener::callgate(&server, ROUTE)?;
    let nginx = Listener::nginx(&server)?;
    wire::block_on(async {
        let mut runners = Vec::new();
        for revision in [REVISION, MODERN_REVISION] {
            for listener in [Some(&server), nginx.as_ref(), Some(&callgate)].into_iter().flatten() {
                let has_policy = listener.address == callgate.address;
                runners.push(
                    listener.within(PATIENCE, Runner::warmed_up(listener, revision, has_policy)).await?,
                );
            }
        }
        // Short rounds, so that a busy spell on the machine falls on every route.
        for _ in 0..ROUNDS {
            for runner in &mut runners {
                let listener = runner.listener;
                listener.within(PATIENCE, runner.round()).await?;
            }
        }
        report(&runners, nginx.as_ref());
        Ok(())
    })
}

impl<'a> Runner<'a> {
    async fn warmed_up(listener: &'a Listener, revision: &'static str, has_policy: bool) -> io::Result<Self> {
        let mut clients = Vec::new();
        for _ in 0..CONNECTIONS {
            let mut connection = connect(listener.address).await?;
            let mut session = match revision {
                MODERN_REVISION => Session::modern(listener.address),
                _ => Session::legacy(listener.address, &mut connection).await?,
            };
            if has_policy {
                for command in ROUTE.denies() {
                    session.expect_denial(&mut connection, command).await?;
                }
            }
            clients.push((session, connection));
        }
        let mut runner = Self { listener, revision, clients, times: Vec::new(), elapsed: Duration::ZERO };
        runner.round().await?;
        Ok(Self { times: Vec::new(), elapsed: Duration::ZERO, ..runner })
    }

    /// Every client makes one call after another until the round is over.
    async fn round(&mut self) -> io::Result<()> {
        let started = Instant::now();
        let mut tasks = JoinSet::new();
        for (mut session, mut connection) in self.clients.drain(..) {
            tasks.spawn(async move {
                let mut times = Vec::new();
                while started.elapsed() < ROUND {
                    times.push(session.timed_call(&mut connection).await?);
                }
                io::Result::Ok((session, connection, times))
            });
        }
        while let Some(outcome) = tasks.join_next().await {
            let (session, connection, times) = outcome.map_err(io::Error::other)??;
            self.clients.push((session, connection));
            self.times.extend(times);
        }
        self.elapsed += started.elapsed();
        Ok(())
    }

    fn calls_a_second(&self) -> f64 {
        self.times.len() as f64 / self.elapsed.as_secs_f64()
    }
}

fn report(runners: &[Runner<'_>], nginx: Option<&Listener>) {
    println!("http: {CONNECTIONS} connections, {ROUNDS} interleaved rounds of {} ms", ROUND.as_millis());
    println!("Callgate has one rule, one shared limit, shell-guard and the audit log.\n");
    println!("{:<24}{:>11}{:>9}{:>11}{:>11}", "", "calls/s", "× nginx", "median µs", "p99 µs");
    let through_nginx =
        |runner: &Runner<'_>| nginx.is_some_and(|nginx| nginx.address == runner.listener.address);
    for runner in runners {
        let label = format!("{}, {}", runner.listener.label(), runner.revision);
        let rate = runner.calls_a_second();
        let ratio =
            match runners.iter().find(|other| other.revision == runner.revision && through_nginx(other)) {
                Some(baseline) => format!("{:.2}", rate / baseline.calls_a_second()),
                None => "-".to_owned(),
            };
        let (median, p99) = median_and_p99(runner.times.iter());
        println!("{label:<24}{rate:>11.0}{ratio:>9}{median:>11.0}{p99:>11.0}");
    }
    if nginx.is_none() {
        println!("\nnginx was not found. Install it with `apt-get install nginx` or `brew install nginx`.");
    }
}
