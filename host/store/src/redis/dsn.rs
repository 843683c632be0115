//! Reads the address of a Redis, and finds the server that it stands for. No error quotes the address.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use redis::{Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult, TlsCertificates};
use tokio::time::timeout;

const SENTINEL_TIMEOUT: Duration = Duration::from_millis(400);
const FORMS: &str = "write redis://[:PASSWORD@]HOST[:PORT][/DB], the same with rediss://, or \
    redis+sentinel://[:PASSWORD@]HOST:PORT[,HOST:PORT]/MASTER[/DB], and percent-encode the password";

pub(super) enum Target {
    Server(Client),
    /// Each sentinel's entry also has the master's password and database. `next` is the one to ask first.
    Sentinels {
        sentinels: Vec<ConnectionInfo>,
        master: String,
        next: AtomicUsize,
    },
}

pub(super) fn parse(dsn: &str) -> Result<Target, String> {
    if let Some(rest) = dsn.strip_prefix("redis+sentinel://") {
        return sentinels(rest).ok_or_else(|| FORMS.to_owned());
    }
    let url = redis::parse_redis_url(dsn)
        .filter(|url| matches!(url.scheme(), "redis" | "rediss") && url.fragment().is_none())
        .ok_or(FORMS)?;
    let mut root_cert = None;
    for (name, file) in url.query_pairs() {
        if name != "ca" || url.scheme() != "rediss" {
            return Err("the only option is ?ca=FILE, with rediss://".to_owned());
        }
        root_cert = Some(std::fs::read(&*file).map_err(|error| format!("cannot read the ca file: {error}"))?);
    }
    // An error means that a provider is installed already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is small and quick to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let info = url.into_connection_info().map_err(|_| FORMS)?;
    let client = match root_cert {
        None => Client::open(info),
        Some(_) => Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert }),
    };
    client.map(Target::Server).map_err(|error| error.to_string())
}

/// Returns the part of an address that names the database: no scheme, login or option.
pub(super) fn location(dsn: &str) -> &str {
    let address = dsn.split_once('?').map_or(dsn, |(address, _)| address);
    address.rsplit_once('@').or(address.split_once("://")).map_or(address, |(_, location)| location)
}

fn sentinels(rest: &str) -> Option<Target> {
    let (authority, path) = rest.split_once('/').filter(|_| !rest.contains(['?', '#']))?;
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (master, db) = path.split_once('/').unwrap_or((path, "0"));
    let sentinels = hosts
        .split(',')
        .map(|host| format!("redis://{login}@{host}/{db}").into_connection_info().ok())
        .collect::<Option<_>>()?;
    (!master.is_empty()).then(|| Target::Sentinels { sentinels, master: master.to_owned(), next: 0.into() })
}

impl Target {
    pub(super) async fn find(&self) -> Result<Client, String> {
        let (sentinels, master, next) = match self {
            Self::Server(client) => return Ok(client.clone()),
            Self::Sentinels { sentinels, master, next } => (sentinels, master, next),
        };
        let mut problem = String::new();
        for _ in sentinels {
            // Advancing before the query means that a sentinel which is down or wrong is not asked first next time.
            let Some(sentinel) = sentinels.get(next.fetch_add(1, Ordering::Relaxed) % sentinels.len()) else {
                break;
            };
            problem = match timeout(SENTINEL_TIMEOUT, ask(sentinel, master)).await {
                Ok(Ok(Some((host, port)))) => {
                    let info = sentinel.clone().set_addr(ConnectionAddr::Tcp(host, port));
                    return Client::open(info).map_err(|error| error.to_string());
                }
                Ok(Ok(None)) => "it knows none of that name".to_owned(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it did not answer".to_owned(),
            };
        }
        Err(format!("no sentinel named the master: {problem}"))
    }
}

/// A sentinel that needs no password refuses one, so it is sent only on demand.
async fn ask(sentinel: &ConnectionInfo, master: &str) -> RedisResult<Option<(String, u16)>> {
    let with = |settings| query(sentinel.clone().set_redis_settings(settings), master);
    match with(Default::default()).await {
        Err(error) if error.code() == Some("NOAUTH") => {
            with(sentinel.redis_settings().clone().set_db(0)).await
        }
        answer => answer,
    }
}

async fn query(sentinel: ConnectionInfo, master: &str) -> RedisResult<Option<(String, u16)>> {
    let mut connection = Client::open(sentinel)?.get_multiplexed_async_connection().await?;
    redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(master).query_async(&mut connection).await
}
