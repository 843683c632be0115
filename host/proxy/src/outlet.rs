//! Where messages for a client go, whatever the transport.

use std::pin::Pin;
use std::sync::Arc;

use callgate_mcp::Json;
use tokio::sync::mpsc;

pub(crate) type Sending<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// Both methods wait while the client is behind, and do nothing once it has gone.
pub(crate) trait Outlet: Send + Sync {
    /// Sends a notification, or a server's request.
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a>;

    /// Sends the answer to what came in with this outlet.
    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        self.send(answer)
    }
}

/// Holds back the answers to a batch, and sends them as one array when its last member is done.
pub(crate) struct BatchOutlet {
    client: Arc<dyn Outlet>,
    /// Bounded by the size of a batch.
    answers: mpsc::UnboundedSender<Json>,
}

impl BatchOutlet {
    /// The outlet for the members, and the work of sending their answers.
    pub(crate) fn open(client: Arc<dyn Outlet>) -> (Arc<dyn Outlet>, impl Future<Output = ()>) {
        let (answers, mut received) = mpsc::unbounded_channel();
        let outlet = Arc::new(Self { client: Arc::clone(&client), answers });
        let regroup = async move {
            let mut all = Vec::new();
            while received.recv_many(&mut all, usize::MAX).await > 0 {}
            if !all.is_empty() {
                client.answer(&Json::array(all)).await;
            }
        };
        (outlet, regroup)
    }
}

impl Outlet for BatchOutlet {
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a> {
        self.client.send(message)
    }

    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        Box::pin(async { _ = self.answers.send(answer.clone()) })
    }
}
