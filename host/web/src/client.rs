//! The HTTP client for everything but MCP: signing keys, webhooks, plugins' lookups and servers' metadata.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use callgate_policy::is_loopback;
use http::header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, RequestBuilder, Response};
use tower::util::MapResponseLayer;
use url::Url;

use crate::error::{Error, root_cause};
use crate::reach::{Reach, public_addresses};
use crate::reuse;
use crate::trust::{Trust, trusting_nobody};

/// The `User-Agent` of Callgate's requests.
pub const USER_AGENT: &str = concat!("callgate/", env!("CARGO_PKG_VERSION"));
/// The limit for a whole request, from connecting to the end of the body.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the five seconds after which Node and uvicorn close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// The values of `Content-Encoding` that change the body. Some services put a charset there, which does not.
const COMPRESSIONS: [&str; 7] = ["br", "compress", "deflate", "gzip", "x-compress", "x-gzip", "zstd"];

/// Makes small requests. It follows no redirect, sends a URL's user and password as Basic authentication, and
/// uses the environment's proxy except for loopback. Clones share their connections.
#[derive(Clone, Default)]
pub struct Client {
    trust: Trust,
    pooled: Arc<Clients>,
    unpooled: Arc<Clients>,
}

/// Which connection a request may use.
#[derive(Clone, Copy)]
enum Connection {
    Any,
    New,
}

/// reqwest fixes the proxy and the roots when a client is built, so each kind of URL has its own, built on
/// first use. Plain HTTP then also works on a system that has no root certificates.
#[derive(Default)]
struct Clients {
    loopback_http: LazyClient,
    loopback_https: LazyClient,
    remote_http: LazyClient,
    remote_https: LazyClient,
}

type LazyClient = OnceLock<Result<reqwest::Client, Error>>;

/// A request to a JSON service: a GET, or a POST if it has a body.
pub struct JsonRequest<'a> {
    /// Where it goes.
    pub url: &'a str,
    /// Its own headers.
    pub headers: &'a [(&'a str, &'a str)],
    /// JSON text.
    pub body: Option<&'a str>,
    /// The limit for the whole request.
    pub timeout: Duration,
    /// The limit for the response's body.
    pub max_bytes: usize,
}

/// A whole response.
pub struct Reply {
    /// Its status, which need not be a success.
    pub status: StatusCode,
    /// Whether its `Content-Type` says that it is JSON.
    pub is_json: bool,
    /// Whether its `Cache-Control` has `no-store`.
    pub is_no_store: bool,
    /// Its body. A compressed body is left out if the status is not a success.
    pub body: Vec<u8>,
}

impl Client {
    /// Makes a client. Nothing is loaded until its first request.
    pub fn new(trust: Trust) -> Self {
        Self { trust, pooled: Arc::default(), unpooled: Arc::default() }
    }

    /// Fetches a document of at most `max_bytes`. Any status but a success is an error.
    pub async fn get(&self, url: &str, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let response = self.send(self.request(Method::GET, url)?, TIMEOUT).await?;
        if !response.status().is_success() {
            return Err(Error::Status(response.status()));
        }
        read_body(response, max_bytes).await
    }

    /// Asks a service, and returns its response whatever the status is.
    pub async fn ask(&self, request: JsonRequest<'_>) -> Result<Reply, Error> {
        let JsonRequest { url, headers, body, timeout, max_bytes } = request;
        let request = match body {
            Some(body) => self
                .request(Method::POST, url)?
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_owned()),
            None => self.request(Method::GET, url)?,
        };
        let request = request.header(ACCEPT, "application/json, */*;q=0.5");
        let response = self.send(request.headers(header_map(headers)?), timeout).await?;
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = content_type.unwrap_or_default().split(';').next().unwrap_or_default();
        let media_type = media_type.trim().to_ascii_lowercase();
        Ok(Reply {
            status: response.status(),
            is_json: media_type == "application/json" || media_type.ends_with("+json"),
            is_no_store: lists(response.headers(), &CACHE_CONTROL, "no-store"),
            body: read_body(response, max_bytes).await?,
        })
    }

    /// Posts JSON and returns the status, whatever it is. The response's body is not read.
    pub async fn post_json(
        &self,
        url: &str,
        headers: &[(&str, String)],
        body: String,
    ) -> Result<StatusCode, Error> {
        let request = self.request(Method::POST, url)?.header(CONTENT_TYPE, "application/json");
        Ok(request.headers(header_map(headers)?).body(body).send().await?.status())
    }

    /// Sends any request to `url`, and returns the response whatever its status is. It uses a new connection, so
    /// a request that must not be repeated is never lost on one that the other side has closed.
    pub async fn exchange(
        &self,
        url: &Url,
        request: http::Request<Vec<u8>>,
        reach: Reach,
        timeout: Duration,
        max_bytes: usize,
    ) -> Result<http::Response<Vec<u8>>, Error> {
        let exchange = async {
            let (head, body) = request.into_parts();
            let request =
                self.client_within(url, reach).await?.request(head.method, url.clone()).timeout(timeout);
            let request = request.header(ACCEPT_ENCODING, "identity").headers(head.headers);
            let response = if body.is_empty() { request } else { request.body(body) }.send().await?;
            let mut whole = http::Response::new(Vec::new());
            *whole.status_mut() = response.status();
            *whole.headers_mut() = response.headers().clone();
            *whole.body_mut() = read_body(response, max_bytes).await?;
            Ok(whole)
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(Error::Timeout))
    }

    /// The client connects to the very addresses that were judged, since a second lookup could give others.
    async fn client_within(&self, url: &Url, reach: Reach) -> Result<reqwest::Client, Error> {
        let builder = match url.domain() {
            _ if !reach.admits_host(url) => return Err(Error::PrivateAddress),
            Some(name) if reach == Reach::Public => {
                let addresses = public_addresses(name).await?;
                self.builder_for(url, 0)?.resolve_to_addrs(name, &addresses)
            }
            _ => self.builder_for(url, 0)?,
        };
        build(builder)
    }

    /// The other side may close an idle connection just as it is reused. A GET is safe to repeat, so it is then
    /// sent once more, on a new connection because the other idle ones may be closed too.
    async fn send(&self, request: RequestBuilder, timeout: Duration) -> Result<Response, Error> {
        let (client, request) = request.timeout(timeout).build_split();
        let (request, start) = (request?, Instant::now());
        let Some(mut again) = request.try_clone().filter(|request| request.method() == Method::GET) else {
            return Ok(client.execute(request).await?);
        };
        if let Some(result) = reuse::send(&client, request).await {
            return Ok(result?);
        }
        *again.timeout_mut() = Some(timeout.saturating_sub(start.elapsed()));
        Ok(self.client_for(again.url(), Connection::New)?.execute(again).await?)
    }

    fn request(&self, method: Method, url: &str) -> Result<RequestBuilder, Error> {
        let url = Url::parse(url).map_err(Error::InvalidUrl)?;
        Ok(self.client_for(&url, Connection::Any)?.request(method, url).header(ACCEPT_ENCODING, "identity"))
    }

    fn client_for(&self, url: &Url, connection: Connection) -> Result<&reqwest::Client, Error> {
        let (clients, max_idle) = match connection {
            Connection::Any => (&self.pooled, usize::MAX),
            Connection::New => (&self.unpooled, 0),
        };
        let client = match (is_loopback(url), url.scheme()) {
            (true, "http") => &clients.loopback_http,
            (true, "https") => &clients.loopback_https,
            (false, "http") => &clients.remote_http,
            (false, "https") => &clients.remote_https,
            _ => return Err(Error::NotHttp),
        };
        client.get_or_init(|| build(self.builder_for(url, max_idle)?)).as_ref().map_err(Error::clone)
    }

    fn builder_for(&self, url: &Url, max_idle: usize) -> Result<ClientBuilder, Error> {
        let tls = match url.scheme() {
            "https" => self.trust.client_config(),
            _ if is_loopback(url) => trusting_nobody(),
            // The proxy may need TLS even though the URL does not.
            _ => self.trust.client_config().or_else(|_| trusting_nobody()),
        };
        let tls = tls.map_err(|error| Error::Unreachable(root_cause(&error)))?;
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(Arc::unwrap_or_clone(tls))
            .redirect(Policy::none())
            .timeout(TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(max_idle)
            .connector_layer(MapResponseLayer::new(reuse::note_connection))
            .user_agent(USER_AGENT);
        Ok(if is_loopback(url) { builder.no_proxy() } else { builder })
    }
}

fn build(builder: ClientBuilder) -> Result<reqwest::Client, Error> {
    builder.build().map_err(|error| Error::Unreachable(root_cause(&error)))
}

fn header_map(headers: &[(&str, impl AsRef<str>)]) -> Result<HeaderMap, Error> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let (Ok(parsed), Ok(mut value)) = (name.parse::<HeaderName>(), value.as_ref().parse::<HeaderValue>())
        else {
            return Err(Error::InvalidHeader((*name).into()));
        };
        value.set_sensitive(true);
        map.append(parsed, value);
    }
    Ok(map)
}

/// Whether a header that is a list, on any number of lines, has this item.
fn lists(headers: &HeaderMap, name: &HeaderName, item: &str) -> bool {
    let mut items = headers.get_all(name).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    items.any(|listed| listed.trim_ascii().eq_ignore_ascii_case(item.as_bytes()))
}

async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Error::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    match COMPRESSIONS.into_iter().find(|name| lists(response.headers(), &CONTENT_ENCODING, name)) {
        Some(name) if response.status().is_success() && !body.is_empty() => Err(Error::Compressed(name)),
        Some(_) => Ok(Vec::new()),
        None => Ok(body),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread::{self, JoinHandle};

    use super::*;

    /// Answers one request on loopback. Returns the address, and a thread that gives the request's head.
    fn serve_once(response: &'static str) -> (String, JoinHandle<Vec<String>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let serve = move || {
            let (mut socket, _) = listener.accept().unwrap();
            let lines = BufReader::new(&socket).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            socket.write_all(response.as_bytes()).unwrap();
            head
        };
        (address, thread::spawn(serve))
    }

    async fn get(response: &'static str, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let (address, _) = serve_once(response);
        Client::default().get(&format!("http://{address}/keys?key=hush"), max_bytes).await
    }

    const HELLO: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";

    #[tokio::test]
    async fn a_document_may_be_as_large_as_the_limit_and_no_larger() {
        assert_eq!(get(HELLO, 5).await.unwrap(), b"hello");
        assert_eq!(get(HELLO, 4).await, Err(Error::TooLarge(4)));
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed() {
        let redirect = "HTTP/1.1 302 Found\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n";
        assert_eq!(get(redirect, 5).await, Err(Error::Status(StatusCode::FOUND)));
    }

    #[tokio::test]
    async fn a_public_request_does_not_reach_loopback_by_address_or_by_name() {
        let (address, _) = serve_once(HELLO);
        let exchange = async |address: &str, reach| {
            let (url, request) = (format!("http://{address}/").parse().unwrap(), http::Request::default());
            Client::default().exchange(&url, request, reach, TIMEOUT, 5).await.map(http::Response::into_body)
        };
        for host in ["127.0.0.1", "localhost"] {
            let refused = exchange(&address.replace("127.0.0.1", host), Reach::Public).await;
            assert_eq!(refused, Err(Error::PrivateAddress));
        }
        assert_eq!(exchange(&address, Reach::Any).await.unwrap(), b"hello");
    }

    #[tokio::test]
    async fn an_error_never_shows_the_url() {
        let error = get("", 5).await.unwrap_err();
        assert!(matches!(error, Error::ConnectionBroke(_)), "{error}");
        assert!(!format!("{error} {error:?}").contains("hush"), "{error:?}");
        assert_eq!(Client::default().get("data:,hush", 5).await, Err(Error::NotHttp));
    }

    #[tokio::test]
    async fn a_urls_credentials_become_basic_authentication() {
        let (address, server) = serve_once(HELLO);
        let (url, headers) = (format!("http://ann:p%40ss@{address}/hook"), [("x-id", "7".to_owned())]);
        assert_eq!(Client::default().post_json(&url, &headers, String::new()).await, Ok(StatusCode::OK));
        let head = server.join().unwrap();
        for line in ["POST /hook HTTP/1.1", "authorization: Basic YW5uOnBAc3M=", "x-id: 7"] {
            assert!(head.iter().any(|sent| sent == line), "{head:?}");
        }
    }
}
