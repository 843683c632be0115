//! The connections to one origin. A request borrows one, and the body of its response gives it back.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{self, Connection, SendRequest};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::dial::{Dialer, Socket};
use super::{Response, describe};
use crate::event::Lost;

/// Shorter than the five seconds after which Node and uvicorn close an idle connection: a request that
/// crosses such a close may have run, and so cannot be sent again.
const IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 1024;

/// Dropped when a request's body is taken by a connection.
pub(crate) type Departure = Option<oneshot::Sender<()>>;

pub(super) struct Pool {
    pub(super) dialer: Dialer,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Oldest first, each with the time at which it is closed.
    wires: VecDeque<(Box<Wire>, Instant)>,
    is_swept: bool,
}

struct Wire {
    sender: SendRequest<Outgoing>,
    /// `None` once it has ended.
    connection: Option<Connection<Box<dyn Socket>, Outgoing>>,
}

/// A request's body.
#[derive(Default)]
pub(crate) struct Outgoing {
    bytes: Option<Bytes>,
    departure: Departure,
}

/// A response's body. Dropping it before its end closes the connection.
pub(crate) struct Body {
    incoming: Incoming,
    wire: Option<Box<Wire>>,
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(dialer: Dialer) -> Arc<Self> {
        Arc::new(Self { dialer, idle: Mutex::default() })
    }

    pub(super) async fn send(self: &Arc<Self>, mut request: Request<Outgoing>) -> Result<Response, Lost> {
        loop {
            let idle = self.idle.lock().wires.pop_back().filter(|(_, until)| Instant::now() < *until);
            let (mut wire, is_new) = match idle {
                Some((wire, _)) => (wire, false),
                None => (Box::pin(self.open()).await?, true),
            };
            let mut head = pin!(wire.sender.try_send_request(request));
            let head = poll_fn(|context| {
                wire.drive(context);
                head.as_mut().poll(context)
            });
            let mut error = match head.await {
                Ok(head) => {
                    return Ok(head.map(|incoming| Body {
                        incoming,
                        wire: Some(wire),
                        pool: Arc::clone(self),
                    }));
                }
                Err(error) => error,
            };
            // hyper hands a request back only if none of it was written.
            match (error.take_message(), describe(&error.into_error())) {
                (Some(unsent), _) if !is_new => request = unsent,
                (Some(_), cause) => return Err(unreachable(&cause)),
                (None, cause) => return Err(Lost::unanswered(format!("the connection broke: {cause}"))),
            }
        }
    }

    async fn open(&self) -> Result<Box<Wire>, Lost> {
        let socket = self.dialer.dial().await.map_err(|error| unreachable(&describe(&*error)))?;
        let (sender, connection) =
            http1::handshake(socket).await.map_err(|error| unreachable(&describe(&error)))?;
        Ok(Box::new(Wire { sender, connection: Some(connection) }))
    }

    fn keep(self: &Arc<Self>, wire: Box<Wire>) {
        let mut idle = self.idle.lock();
        if idle.wires.len() >= MAX_IDLE {
            return;
        }
        idle.wires.push_back((wire, Instant::now() + IDLE_TIME));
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
                idle.wires.retain(|(_, until)| now < *until);
                idle.is_swept = !idle.wires.is_empty();
                idle.wires.front().map(|(_, until)| *until)
            };
            let Some(next) = next else { return };
            sleep_until(next).await;
        }
    }
}

fn unreachable(cause: &str) -> Lost {
    Lost::unsent(format!("it cannot be reached: {cause}"))
}

impl Wire {
    /// Lets the connection read and write. Its errors reach the request or the body that they concern.
    fn drive(&mut self, context: &mut Context<'_>) {
        self.connection.take_if(|connection| Pin::new(connection).poll(context).is_ready());
    }
}

impl Outgoing {
    pub(crate) fn new(bytes: Bytes, departure: Departure) -> Self {
        Self { bytes: Some(bytes), departure }
    }
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.departure = None;
        Poll::Ready(self.bytes.take().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.incoming).poll_frame(context);
        if frame.is_pending()
            && let Some(wire) = &mut self.wire
        {
            // What this brings wakes the task.
            wire.drive(context);
        }
        frame
    }
}

impl Body {
    /// Discards the response, and sends what is left of the request: a server may answer before it reads.
    pub(crate) async fn finish(mut self) {
        while let Some(Ok(_)) = self.frame().await {}
        let Some(wire) = &mut self.wire else { return };
        poll_fn(|context| {
            wire.drive(context);
            if wire.connection.is_none() || wire.sender.is_ready() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        // It is ready only once the whole response has been read from the socket.
        if let Some(wire) = self.wire.take().filter(|wire| wire.sender.is_ready()) {
            self.pool.keep(wire);
        }
    }
}
