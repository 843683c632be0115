//! A tool call's way through the session. There is no other way from a client's call to a server.

use callgate_gate::{Denial, Origin, Permit};
use callgate_mcp::ToolCall;

use super::relay::Ending;
use super::{Request, denial};

impl Request {
    pub(super) async fn call(mut self, call: ToolCall) {
        let form = denial::Form::of(call.message());
        match self.ask_gate(call).await {
            Some(Ok(permit)) => self.forward(permit).await,
            Some(Err(denied)) => self.answer(&form.answer(&self.open.id, &denied)).await,
            None => {}
        }
    }

    /// `None` if the call is cancelled before it has taken anything.
    async fn ask_gate(&mut self, call: ToolCall) -> Option<Result<Permit, Denial>> {
        let cancelled = self.open.cancelled().clone();
        cancelled.run_until_cancelled(self.open.wait_in_line(call.name())).await?;
        let origin = Origin { caller: &self.session.caller, session: &self.session.label };
        match cancelled.run_until_cancelled(self.session.gate.judge(call, origin)).await? {
            Ok(_) if cancelled.is_cancelled() => None,
            Ok(judged) => Some(judged.commit().await),
            Err(denied) => Some(Err(denied)),
        }
    }

    async fn forward(&mut self, permit: Permit) {
        let (request, forwarded) = permit.into_request();
        match self.relay(request).await {
            Ending::Answer(answer) => {
                let (answer, _turn) = answer.split();
                self.answer(&forwarded.answered(answer).await).await;
            }
            Ending::Lost(lost) => {
                if !lost.may_have_run {
                    forwarded.never_sent().await;
                }
                self.fail(&lost).await;
            }
            Ending::Cancelled => {}
        }
    }
}
