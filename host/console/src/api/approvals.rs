//! The requests that wait for a person, and their answers.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use callgate_gate::{Answer, AnswerError, Approval, Approver, Prefixed, now_ms};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Reply;
use crate::Console;
use crate::failure::Failure;

#[derive(Serialize)]
pub(super) struct Pending {
    now_ms: u64,
    approvals: Vec<ApprovalView>,
}

#[derive(Serialize)]
struct ApprovalView {
    #[serde(flatten)]
    request: Prefixed<Approval>,
    /// JavaScript would round the big numbers in `arguments`.
    arguments_text: String,
    barred: Option<&'static str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AnswerBody {
    reason: Option<String>,
}

pub(super) async fn list(
    State(console): State<Arc<Console>>,
    Extension(who): Extension<Approver>,
) -> Reply<Pending> {
    let pending = console.admin.pending().await.map_err(Failure::unavailable)?;
    let show = |request: Prefixed<Approval>| ApprovalView {
        arguments_text: request.item.arguments.text().into(),
        barred: who.why_barred(&request.item.caller, &request.item.approvers),
        request,
    };
    Ok(Json(Pending { now_ms: now_ms(), approvals: pending.into_iter().map(show).collect() }))
}

pub(super) async fn answer(
    State(console): State<Arc<Console>>,
    Extension(who): Extension<Approver>,
    path: Result<Path<(String, String)>, PathRejection>,
    body: Result<Json<AnswerBody>, JsonRejection>,
) -> Reply<Value> {
    let Path((id, verb)) = path.map_err(Failure::bad_request)?;
    let Json(body) = body.map_err(|rejection| Failure(rejection.status(), rejection.body_text()))?;
    let answer = match verb.as_str() {
        "approve" => Answer::Approve,
        "deny" => Answer::Refuse(body.reason),
        _ => return Err(Failure::not_found()),
    };
    // This runs on a task of its own, so that the answer is audited even if the client hangs up.
    let answering = tokio::spawn(async move { console.admin.answer(&id, who, &answer).await });
    match answering.await.map_err(Failure::unavailable)? {
        Ok(Prefixed { item, .. }) => Ok(Json(json!({"id": item.id, "status": item.status}))),
        Err(error @ AnswerError::Barred(_)) => Err(Failure::forbidden(error)),
        Err(error @ AnswerError::NotPending(_)) => Err(Failure::new(StatusCode::CONFLICT, error)),
        Err(error) => Err(Failure::unavailable(error)),
    }
}
