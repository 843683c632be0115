//! Holds back the answers to a batch, and sends them as one array when its last member is done.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use callgate_mcp::{Json, Message, code};
use callgate_upstream::offload;
use tokio::sync::{Mutex, Semaphore, mpsc};

use super::open::MAX_OPEN;
use crate::outlet::{Outlet, Sending};

/// Past this, an answer is replaced by an error. Waiting for room could wait for ever, since a batch gives
/// none back before it is whole.
const MAX_HELD_BYTES: usize = 128 << 20;

/// What a session's batches share.
pub(super) struct Batches {
    /// Without a bound on open batches, a client that never reads could pile their answers up.
    places: Arc<Semaphore>,
    held_bytes: AtomicUsize,
    /// Locked while an array is being sent, so that a slow client holds back the answers to other batches too.
    sending: Mutex<()>,
}

struct Batch {
    all: Arc<Batches>,
    client: Arc<dyn Outlet>,
    /// Bounded by the size of a batch.
    answers: mpsc::UnboundedSender<Json>,
}

impl Default for Batches {
    fn default() -> Self {
        let places = Arc::new(Semaphore::new(MAX_OPEN));
        Self { places, held_bytes: AtomicUsize::new(0), sending: Mutex::default() }
    }
}

impl Batches {
    /// The outlet for one batch's members, and the work of sending their answers.
    pub(super) async fn open(
        self: &Arc<Self>,
        client: Arc<dyn Outlet>,
    ) -> (Arc<dyn Outlet>, impl Future<Output = ()> + use<>) {
        let place = Arc::clone(&self.places).acquire_owned().await;
        let (answers, mut received) = mpsc::unbounded_channel();
        let all = Arc::clone(self);
        let outlet = Arc::new(Batch { all: Arc::clone(self), client: Arc::clone(&client), answers });
        let regroup = async move {
            let mut answers = Vec::new();
            while received.recv_many(&mut answers, usize::MAX).await > 0 {}
            let bytes = answers.iter().map(|answer| answer.text().len()).sum();
            if bytes > 0 {
                let _sending = all.sending.lock().await;
                client.answer(&offload(bytes, || Json::array(answers))).await;
                all.held_bytes.fetch_sub(bytes, Relaxed);
            }
            drop(place);
        };
        (outlet, regroup)
    }
}

impl Outlet for Batch {
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a> {
        self.client.send(message)
    }

    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        Box::pin(async {
            let _turn = self.all.sending.lock().await;
            let mut answer = answer.clone();
            let held = if self.all.held_bytes.load(Relaxed) + answer.text().len() > MAX_HELD_BYTES {
                Err(format!("the batches' answers are over {MAX_HELD_BYTES} bytes in all"))
            } else {
                self.client.hold_back(answer.text().len())
            };
            if let Err(cause) = held {
                let text = format!("The request ran, but {cause}.");
                answer =
                    Message::error(answer.get("id").as_ref(), code::INTERNAL_ERROR, &text).json().clone();
            }
            self.all.held_bytes.fetch_add(answer.text().len(), Relaxed);
            _ = self.answers.send(answer);
        })
    }
}
