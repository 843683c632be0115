//! Callgate's pool of connections to MCP servers, alone, against hyper-util's general client.

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use callgate_upstream::PingClient;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::listener::Listener;
use crate::rounds::{interleave, median_and_p99};

const CONNECTIONS: [usize; 2] = [1, 16];
const WARM_UP_ROUNDS: usize = 2;
const ROUNDS: usize = 12;
const ROUND: Duration = Duration::from_millis(150);
const TIMEOUT: Duration = Duration::from_secs(20);
const PONG: &[u8] = br#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

/// Both kinds send the same request, and read the whole response.
#[derive(Clone)]
enum Contender {
    Pool(PingClient),
    Library(Box<(Client<HttpConnector, Full<Bytes>>, Uri)>),
}

struct Runner {
    contender: Contender,
    times: Vec<Duration>,
    elapsed: Duration,
}

pub(crate) fn run() -> io::Result<()> {
    let server = Listener::server()?;
    println!("http-clients: {ROUNDS} interleaved rounds of {} ms", ROUND.as_millis());
    println!(
        "A ratio above 1 means that Callgate's pool makes more calls a second than hyper-util's client.\n"
    );
    println!("{:<32}{:>22}{:>22}", "", "calls/s", "median µs");
    println!("{:<32}{:>10}{:>12}{:>10}{:>12}{:>8}", "", "pool", "hyper-util", "pool", "hyper-util", "ratio");
    let runtimes =
        [("one thread", Builder::new_current_thread()), ("all cores", Builder::new_multi_thread())];
    for (threads, mut builder) in runtimes {
        let runtime = builder.enable_all().build()?;
        for connections in CONNECTIONS {
            let [pool, library] = compare(&server, &runtime, connections)?;
            let label = format!("{threads}, connections: {connections}");
            let (ours, theirs) = (pool.calls_a_second(), library.calls_a_second());
            let (our_us, their_us) = (median_and_p99(&pool.times).0, median_and_p99(&library.times).0);
            let ratio = ours / theirs;
            println!("{label:<32}{ours:>10.0}{theirs:>12.0}{our_us:>10.1}{their_us:>12.1}{ratio:>8.2}");
        }
    }
    Ok(())
}

/// Returns the measurements of the pool and of the library, in that order.
fn compare(server: &Listener, runtime: &Runtime, connections: usize) -> io::Result<[Runner; 2]> {
    let url = format!("http://{}/mcp", server.address);
    let mut runners = [Runner::new(Contender::pool(&url)?), Runner::new(Contender::library(&url)?)];
    let round = |runner: &mut Runner| runtime.block_on(server.within(TIMEOUT, runner.round(connections)));
    interleave(&mut runners, WARM_UP_ROUNDS, round)?;
    let mut runners = runners.map(|warm| Runner::new(warm.contender));
    interleave(&mut runners, ROUNDS, round)?;
    Ok(runners)
}

impl Runner {
    fn new(contender: Contender) -> Self {
        Self { contender, times: Vec::new(), elapsed: Duration::ZERO }
    }

    /// Runs one task for each connection. Each makes one call after another until the round is over.
    async fn round(&mut self, connections: usize) -> io::Result<()> {
        let (started, mut tasks) = (Instant::now(), JoinSet::new());
        for _ in 0..connections {
            let contender = self.contender.clone();
            tasks.spawn(async move {
                let mut times = Vec::new();
                while started.elapsed() < ROUND {
                    let sent = Instant::now();
                    if contender.ping().await? != PONG {
                        return Err(io::Error::other("the server gave an unexpected answer"));
                    }
                    times.push(sent.elapsed());
                }
                Ok(times)
            });
        }
        while let Some(outcome) = tasks.join_next().await {
            self.times.extend(outcome.map_err(io::Error::other)??);
        }
        self.elapsed += started.elapsed();
        Ok(())
    }

    fn calls_a_second(&self) -> f64 {
        self.times.len() as f64 / self.elapsed.as_secs_f64()
    }
}

impl Contender {
    fn pool(url: &str) -> io::Result<Self> {
        PingClient::new(url.parse::<url::Url>().map_err(io::Error::other)?)
            .map(Self::Pool)
            .map_err(io::Error::other)
    }

    fn library(url: &str) -> io::Result<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self::Library(Box::new((client, url.parse::<Uri>().map_err(io::Error::other)?))))
    }

    async fn ping(&self) -> io::Result<Bytes> {
        let (client, uri) = match self {
            Self::Pool(client) => return client.ping().await.map_err(io::Error::other),
            Self::Library(library) => &**library,
        };
        let request = Request::post(uri.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(USER_AGENT, HeaderValue::from_static(callgate_web::USER_AGENT))
            .body(Full::new(Bytes::from_static(PingClient::BODY.as_bytes())))
            .map_err(io::Error::other)?;
        let response = client.request(request).await.map_err(io::Error::other)?;
        Ok(response.into_body().collect().await.map_err(io::Error::other)?.to_bytes())
    }
}
