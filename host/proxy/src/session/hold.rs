//! Keeps a call waiting for a person, while the session's other calls go on.

use std::time::Duration;

use callgate_gate::{Answer, Held, Judged, Ruling};
use callgate_mcp::{Json, Message, key, method};
use tokio::time::{Instant, interval, sleep_until};

use super::{Request, denial, prompt};

/// Past this many, a call is told at once to come again.
pub(super) const MAX_HELD: usize = 64;
const BETWEEN_PROGRESS: Duration = Duration::from_secs(5);

impl Request {
    /// Gives the call once it is approved, or what to answer instead. `None` if it is cancelled.
    pub(super) async fn hold<'a>(
        &mut self,
        mut held: Box<Held<'a>>,
        call: &Message,
        prompted: Option<(String, Option<Answer>)>,
        form: denial::Form,
    ) -> Option<Result<Judged<'a>, Message>> {
        self.open.sent();
        let (session, cancelled, started) = (&self.session, self.open.cancelled(), Instant::now());
        let place = session.held.try_acquire().ok().filter(|_| held.can_wait());
        let deadline = started + if place.is_some() { held.settings().hold } else { Duration::ZERO };
        if let Some((id, Some(answer))) = &prompted {
            held.answer_for_client(id, answer).await;
        }
        let (mut ticks, mut told) = (interval(BETWEEN_PROGRESS), 0);
        loop {
            held = match held.seek().await {
                Ok(Ruling::Cleared(judged)) => return (!cancelled.is_cancelled()).then_some(Ok(judged)),
                Ok(Ruling::Held(held)) => held,
                Err(denied) => return Some(Err(form.answer(&self.open.id, &denied))),
            };
            let request = held.request()?;
            let asks = held.settings().ask_client && prompted.is_none() && self.can_prompt(call);
            if asks && self.modern {
                return Some(Err(prompt::as_result(&self.open.id, request)));
            }

            let progress = async {
                loop {
                    ticks.tick().await;
                    told += 1;
                    self.tell_progress(call, &request.id, told).await;
                }
            };
            let asking = async {
                if asks && let Some(answer) = self.prompt(request).await {
                    held.answer_for_client(&request.id, &answer).await;
                }
                std::future::pending().await
            };
            let is_answered = tokio::select! {
              biased;
              () = cancelled.cancelled() => false,
              () = held.answered() => true,
              () = sleep_until(deadline) => false,
              () = session.draining.cancelled() => false,
              () = progress => false,
              () = asking => false,
            };
            self.close_prompts().await;
            if cancelled.is_cancelled() {
                // A session that ends may only be restarting, and its client will call again.
                if !session.ended.is_cancelled() {
                    held.withdraw().await;
                }
                return None;
            }
            if !is_answered {
                return Some(Err(form.answer(&self.open.id, &held.release())));
            }
        }
    }

    /// Progress must rise, so these stay far below whatever the server will report.
    async fn tell_progress(&self, call: &Message, id: &str, count: u32) {
        let Some(token) = call.at(&["_meta", key::PROGRESS_TOKEN]) else { return };
        let progress = serde_json::json!({"progress": f64::from(count) / 1e6, "message": format!("Waiting for a person to approve request {id}")});
        let notification = Message::notification(
            method::PROGRESS,
            Some(Json::from(progress).with(key::PROGRESS_TOKEN, token)),
        );
        self.client.outlet.send(notification.json()).await;
    }
}
