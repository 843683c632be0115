//! The connections to one origin. A request borrows one, and the body of its response gives it back.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use callgate_web::root_cause;
use http::Request;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{self, SendRequest};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::dial::{Dialer, Socket};
use crate::lost::{Cause, Lost};

/// Shorter than the five seconds after which Node and uvicorn close an idle connection: a request that
/// crosses such a close may have run, and so cannot be sent again.
const IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 1024;

pub(crate) type Response = http::Response<ResponseBody>;

/// Dropped when a connection takes the request's body, which tells the receiver that the request has left.
pub(crate) type SentSignal = Option<oneshot::Sender<()>>;

pub(super) struct Pool {
    pub(super) dialer: Dialer,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Oldest first, each with the time at which it is closed.
    connections: VecDeque<(Box<Connection>, Instant)>,
    is_swept: bool,
}

struct Connection {
    sender: SendRequest<RequestBody>,
    /// hyper's future that does the reading and writing. It is `None` once the connection has ended.
    driver: Option<http1::Connection<Box<dyn Socket>, RequestBody>>,
}

/// A request's body.
#[derive(Default)]
pub(crate) struct RequestBody {
    bytes: Option<Bytes>,
    sent: SentSignal,
}

/// A response's body. Dropping it before its end closes the connection.
pub(crate) struct ResponseBody {
    incoming: Incoming,
    connection: Option<Box<Connection>>,
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(dialer: Dialer) -> Arc<Self> {
        Arc::new(Self { dialer, idle: Mutex::default() })
    }

    pub(super) async fn send(self: &Arc<Self>, mut request: Request<RequestBody>) -> Result<Response, Lost> {
        loop {
            let idle = self.idle.lock().connections.pop_back().filter(|(_, until)| Instant::now() < *until);
            let (mut connection, is_new) = match idle {
                Some((connection, _)) => (connection, false),
                None => (Box::pin(self.open()).await?, true),
            };
            let mut head = pin!(connection.sender.try_send_request(request));
            let head = poll_fn(|context| {
                connection.drive(context);
                head.as_mut().poll(context)
            });
            let mut error = match head.await {
                Ok(head) => {
                    return Ok(head.map(|incoming| ResponseBody {
                        incoming,
                        connection: Some(connection),
                        pool: Arc::clone(self),
                    }));
                }
                Err(error) => error,
            };
            // hyper hands a request back only if none of it was written.
            match (error.take_message(), root_cause(&error.into_error())) {
                (Some(unsent), _) if !is_new => request = unsent,
                (Some(_), cause) => return Err(unreachable(&cause)),
                (None, cause) => return Err(Lost::unanswered(Cause::ConnectionBroke(cause))),
            }
        }
    }

    async fn open(&self) -> Result<Box<Connection>, Lost> {
        let socket = self.dialer.dial().await.map_err(|error| unreachable(&root_cause(&*error)))?;
        let (sender, driver) =
            http1::handshake(socket).await.map_err(|error| unreachable(&root_cause(&error)))?;
        Ok(Box::new(Connection { sender, driver: Some(driver) }))
    }

    fn keep(self: &Arc<Self>, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        if idle.connections.len() >= MAX_IDLE {
            return;
        }
        idle.connections.push_back((connection, Instant::now() + IDLE_TIME));
        if !std::mem::replace(&mut idle.is_swept, true)
            && let Ok(runtime) = Handle::try_current()
        {
            drop(idle);
            runtime.spawn(Arc::clone(self).sweep());
        }
    }

    /// Closes idle connections when their time is up, until there are none.
    async fn sweep(self: Arc<Self>) {
        loop {
            let next = {
                let (mut idle, now) = (self.idle.lock(), Instant::now());
                idle.connections.retain(|(_, until)| now < *until);
                idle.is_swept = !idle.connections.is_empty();
                idle.connections.front().map(|(_, until)| *until)
            };
            let Some(next) = next else { return };
            sleep_until(next).await;
        }
    }
}

fn unreachable(cause: &str) -> Lost {
    Lost::unsent(Cause::Unreachable(cause.into()))
}

impl Connection {
    /// Lets the connection read and write. Its errors reach the request or the body that they concern.
    fn drive(&mut self, context: &mut Context<'_>) {
        self.driver.take_if(|driver| Pin::new(driver).poll(context).is_ready());
    }
}

impl RequestBody {
    pub(crate) fn new(bytes: Bytes, sent: SentSignal) -> Self {
        Self { bytes: Some(bytes), sent }
    }
}

impl hyper::body::Body for RequestBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.sent = None;
        Poll::Ready(self.bytes.take().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
    }
}

impl hyper::body::Body for ResponseBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.incoming).poll_frame(context);
        if frame.is_pending()
            && let Some(connection) = &mut self.connection
        {
            // Any data that this reads wakes the task, which then polls the body again.
            connection.drive(context);
        }
        frame
    }
}

impl ResponseBody {
    /// Discards the response, and sends what is left of the request: a server may answer before it reads.
    pub(crate) async fn finish(mut self) {
        while let Some(Ok(_)) = self.frame().await {}
        let Some(connection) = &mut self.connection else { return };
        poll_fn(|context| {
            connection.drive(context);
            if connection.driver.is_none() || connection.sender.is_ready() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        // It is ready only once the whole response has been read from the socket.
        if let Some(connection) = self.connection.take().filter(|connection| connection.sender.is_ready()) {
            self.pool.keep(connection);
        }
    }
}
