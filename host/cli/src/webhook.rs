//! Tells a webhook of each request for approval. What it answers grants nothing.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use backon::{BackoffBuilder, ExponentialBuilder};
use callgate_gate::{Approval, Gate};
use callgate_mcp::{ItemKind, printable, shorten};
use callgate_policy::Webhook;
use callgate_web::{Client, Error};
use ring::hmac;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::sync::broadcast::error::RecvError;

const MAX_AT_ONCE: usize = 16;
/// The pauses before the five retries. Jitter can double each, so they grow from 1 s to at most 60 s.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_factor(2.5)
    .with_max_delay(Duration::from_secs(30))
    .with_max_times(5)
    .with_jitter();

/// Spawns the task that posts each new request to the webhook that the policy names at that time.
pub(crate) fn notify_from_now_on(gate: Arc<Gate>, client: Client) {
    let (mut requests, slots) = (gate.requests(), Arc::new(Semaphore::new(MAX_AT_ONCE)));
    tokio::spawn(async move {
        while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
            let (received, settings) = (requests.recv().await, gate.snapshot().policy().approvals().clone());
            match (received, settings.notify) {
                (Ok(request), Some(webhook)) => {
                    let (client, body) = (client.clone(), body(&request, settings.console_url.as_deref()));
                    tokio::spawn(async move {
                        deliver(&client, &webhook, &request, &body).await;
                        drop(slot);
                    });
                }
                (Err(RecvError::Lagged(count)), Some(_)) => {
                    tracing::warn!("the webhook is too slow, and has missed {count} requests")
                }
                (Err(RecvError::Closed), _) => break,
                (_, None) => {}
            }
        }
    });
}

async fn deliver(client: &Client, webhook: &Webhook, request: &Approval, body: &str) {
    let mut pauses = RETRIES.build();
    while let Err(error) = post(client, webhook, &request.id, body).await {
        let cause = printable(&error.to_string()).into_owned();
        tracing::warn!("the webhook did not take request {}: {cause}", request.id);
        let Some(pause) = pauses.next() else {
            tracing::error!("giving up on telling the webhook of request {}: {cause}", request.id);
            return;
        };
        tokio::time::sleep(pause).await;
    }
}

/// Makes one attempt, with a timestamp and signature of its own.
async fn post(client: &Client, webhook: &Webhook, id: &str, body: &str) -> Result<(), Error> {
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let mut headers = vec![("callgate-id", id.to_owned()), ("callgate-timestamp", time.to_string())];
    headers.extend(webhook.secret.iter().map(|secret| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
        let tag = hmac::sign(&key, format!("{time}.{body}").as_bytes());
        ("callgate-signature", format!("sha256={}", hex::encode(tag)))
    }));
    let status = client.post_json(webhook.url.expose(), &headers, body.to_owned()).await?;
    if status.is_success() { Ok(()) } else { Err(Error::Status(status)) }
}

/// The arguments stay out: they may hold secrets, and a chat has more readers than approvers.
fn body(request: &Approval, console_url: Option<&str>) -> String {
    let Approval { id, kind, tool, server, server_details, caller, reason, dangerous, expires_ms, .. } =
        request;
    let warning = if *dangerous { "DANGEROUS: " } else { "" };
    let place = console_url.map(|url| format!(" at {url}")).unwrap_or_default();
    let verb = match kind {
        ItemKind::Tool => "call",
        ItemKind::Resource => "read the resource",
        ItemKind::Prompt => "get the prompt",
        ItemKind::Method => "use the method",
    };
    let text = format!(
        "{warning}{} wants to {verb} {} on {}, which needs an approval: {}\nLook at it in the console{place} or with `callgate approvals list`. Its id is `{id}`.",
        as_code(caller),
        as_code(tool),
        as_code(&request.server_label()),
        as_code(reason)
    );
    let approval = json!({
        "id": id, "kind": kind.as_str(), "tool": tool, "server": server, "server_details": server_details,
        "caller": caller, "reason": reason, "dangerous": dangerous,
        "expires_ms": expires_ms, "console_url": console_url,
    });
    json!({"text": text, "event": "approval_requested", "approval": approval}).to_string()
}

/// Formats text as code, so that Slack finds no mention, link or style in it.
fn as_code(text: &str) -> String {
    format!(
        "`{}`",
        printable(&shorten(text, 500))
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('`', "'")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_retries_wait_from_a_second_to_a_minute() {
        let pauses: Vec<_> = RETRIES.build().map(|pause| pause.as_secs()).collect();
        assert!(matches!(pauses[..], [1..=2, 2..=5, 6..=12, 15..=31, 30..=60]), "{pauses:?}");
    }
}
