//! Lets the `http-clients` benchmark time the connection pool alone.

use std::sync::Arc;

use bytes::Bytes;
use callgate_web::{Trust, root_cause};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use url::Url;

use crate::lost::{Cause, Lost};
use crate::pool::{Address, Pools, RequestBody};

/// Posts one fixed `ping`, outside any session. It can send nothing else. Clones share the pool.
#[derive(Clone)]
pub struct PingClient(Arc<Address>);

impl PingClient {
    /// The body of every request.
    pub const BODY: &'static str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

    /// Makes a client with a pool of its own.
    pub fn new(url: Url) -> Result<Self, Lost> {
        Pools::new(Trust::default()).address(url).map(Self)
    }

    /// Posts the ping, and returns the body of the response.
    pub async fn ping(&self) -> Result<Bytes, Lost> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let body = RequestBody::new(Bytes::from_static(Self::BODY.as_bytes()), None);
        let body = self.0.send(Method::POST, headers, body).await?.into_body().collect().await;
        Ok(body.map_err(|error| Lost::unanswered(Cause::ConnectionBroke(root_cause(&error))))?.to_bytes())
    }
}
