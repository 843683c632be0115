//! The requests that wait for a person, and their answers.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use callgate_gate::{Answer, AnswerError, Approval, Approver, Under, now_ms};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Reply;
use crate::Console;
use crate::failure::Failure;

#[derive(Serialize)]
pub(super) struct Pending {
    now_ms: u64,
    approvals: Vec<Shown>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    request: Under<Approval>,
    /// JavaScript would round the big numbers in `arguments`.
    arguments_text: String,
    barred: Option<&'static str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Note {
    reason: Option<String>,
}

pub(super) async fn list(
    State(console): State<Arc<Console>>,
    Extension(who): Extension<Approver>,
) -> Reply<Pending> {
    let pending = console.admin.pending().await.map_err(Failure::unavailable)?;
    let show = |request: Under<Approval>| Shown {
        arguments_text: request.item.arguments.text().into(),
        barred: who.bar(&request.item.caller, &request.item.approvers),
        request,
    };
    Ok(Json(Pending { now_ms: now_ms(), approvals: pending.into_iter().map(show).collect() }))
}

pub(super) async fn answer(
    State(console): State<Arc<Console>>,
    Extension(who): Extension<Approver>,
    path: Result<Path<(String, String)>, PathRejection>,
    note: Result<Json<Note>, JsonRejection>,
) -> Reply<Value> {
    let Path((id, verb)) = path.map_err(Failure::bad_request)?;
    let Json(note) = note.map_err(|rejection| Failure(rejection.status(), rejection.body_text()))?;
    let answer = match verb.as_str() {
        "approve" => Answer::Approve,
        "deny" => Answer::Refuse(note.reason),
        _ => return Err(Failure::not_found()),
    };
    // On a task of its own, so that a client that hangs up cannot part an answer from its audit record.
    let answering = tokio::spawn(async move { console.admin.answer(&id, who, &answer).await });
    match answering.await.map_err(Failure::unavailable)? {
        Ok(Under { item, .. }) => Ok(Json(json!({"id": item.id, "status": item.status}))),
        Err(error @ AnswerError::Barred(_)) => Err(Failure::forbidden(error)),
        Err(error @ AnswerError::NotPending(_)) => Err(Failure::new(StatusCode::CONFLICT, error)),
        Err(error) => Err(Failure::unavailable(error)),
    }
}
