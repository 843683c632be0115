//! The round trip of one small `tools/call` over stdio, on each route.

use std::io;
use std::time::Duration;

use crate::client::Client;
use crate::route::Route;

const ROUTES: [Route; 4] = [Route::Direct, Route::Relay, Route::NoPlugin, Route::ShellGuard];
const WARM_UP_CALLS: usize = 2_000;
const ROUNDS: usize = 40;
const CALLS_PER_ROUND: usize = 500;

struct Runner {
    route: Route,
    client: Client,
    times: Vec<Duration>,
}

pub(crate) fn run() -> io::Result<()> {
    let mut runners = ROUTES.into_iter().map(Runner::warmed_up).collect::<io::Result<Vec<_>>>()?;
    // Short rounds in a turning order, so that a busy spell on the machine falls on every route.
    for _ in 0..ROUNDS {
        for runner in &mut runners {
            for _ in 0..CALLS_PER_ROUND {
                runner.times.push(runner.client.timed_call()?);
            }
        }
        runners.rotate_left(1);
    }
    report(&runners);
    Ok(())
}

impl Runner {
    fn warmed_up(route: Route) -> io::Result<Self> {
        let mut client = Client::connect(route)?;
        for _ in 0..WARM_UP_CALLS {
            client.timed_call()?;
        }
        Ok(Self { route, client, times: Vec::with_capacity(ROUNDS * CALLS_PER_ROUND) })
    }
}

fn report(runners: &[Runner]) {
    println!("stdio round trip: {ROUNDS} interleaved rounds of {CALLS_PER_ROUND} calls");
    println!("Callgate has one rule, one shared limit and the audit log.\n");
    println!("{:<24}{:>11}{:>9}{:>11}{:>9}", "", "median µs", "× relay", "p99 µs", "× relay");
    let times_of = |route: Route| {
        runners.iter().filter(move |runner| runner.route == route).flat_map(|runner| &runner.times)
    };
    let (relay_median, relay_p99) = median_and_p99(times_of(Route::Relay));
    for route in ROUTES {
        let (median, p99) = median_and_p99(times_of(route));
        let (median_ratio, p99_ratio) = (median / relay_median, p99 / relay_p99);
        println!("{:<24}{median:>11.1}{median_ratio:>9.2}{p99:>11.1}{p99_ratio:>9.2}", route.label());
    }
}

/// In microseconds.
pub(crate) fn median_and_p99<'a>(times: impl Iterator<Item = &'a Duration>) -> (f64, f64) {
    let mut times: Vec<&Duration> = times.collect();
    times.sort_unstable();
    let percentile =
        |rank: usize| times.get(times.len() * rank / 100).map_or(f64::NAN, |time| time.as_secs_f64() * 1e6);
    (percentile(50), percentile(99))
}
