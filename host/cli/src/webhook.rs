//! Tells a webhook of each request for approval. What it answers grants nothing.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use callgate_gate::{Approval, Gate};
use callgate_mcp::{printable, shorten};
use callgate_policy::Webhook;
use callgate_upstream::Web;
use ring::hmac;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::sync::broadcast::error::RecvError;

const MAX_AT_ONCE: usize = 16;
/// The seconds before each try.
const PAUSES: [u64; 6] = [0, 1, 2, 5, 15, 60];

pub(crate) fn notify_from_now_on(gate: Arc<Gate>, web: Arc<Web>) {
    let (mut requests, places) = (gate.requests(), Arc::new(Semaphore::new(MAX_AT_ONCE)));
    tokio::spawn(async move {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            match (requests.recv().await, gate.snapshot().policy().approvals().notify.clone()) {
                (Ok(request), Some(webhook)) => {
                    let web = Arc::clone(&web);
                    tokio::spawn(async move {
                        deliver(&web, &webhook, &request).await;
                        drop(place);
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

async fn deliver(web: &Web, webhook: &Webhook, request: &Approval) {
    let (body, mut cause) = (body(request), String::new());
    for pause in PAUSES {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut headers = vec![("callgate-id", request.id.clone()), ("callgate-timestamp", time.to_string())];
        headers.extend(webhook.secret.iter().map(|secret| {
            let tag = hmac::sign(
                &hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()),
                format!("{time}.{body}").as_bytes(),
            );
            ("callgate-signature", format!("sha256={}", hex::encode(tag)))
        }));
        cause = match web.post(webhook.url.expose(), &headers, body.clone()).await {
            Ok(status) if status.is_success() => return,
            Ok(status) => format!("it answered HTTP {status}"),
            Err(cause) => cause,
        };
        tracing::warn!("the webhook did not take request {}: {}", request.id, printable(&cause));
    }
    tracing::error!("giving up on telling the webhook of request {}: {}", request.id, printable(&cause));
}

/// The arguments stay out: they may hold secrets, and a chat has more readers than approvers.
fn body(request: &Approval) -> String {
    let Approval { id, tool, server, caller, reason, expires_ms, .. } = request;
    let text = format!(
        "{} wants to call {}, which needs an approval: {}\nLook at it in the console, or with `callgate approvals list`. Its id is `{id}`.",
        as_code(caller),
        as_code(tool),
        as_code(reason)
    );
    let approval = json!({"id": id, "tool": tool, "server": server, "caller": caller, "reason": reason, "expires_ms": expires_ms});
    json!({"text": text, "event": "approval_requested", "approval": approval}).to_string()
}

/// So that Slack finds no mention, link or style in it.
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
