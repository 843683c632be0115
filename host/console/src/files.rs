//! The page's files, carried in the binary.

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Response};

use crate::failure::Failure;

/// Name, media type and text.
const FILES: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub(crate) async fn serve(method: Method, uri: Uri) -> Result<Response, Failure> {
    let wanted = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let &(_, kind, text) = FILES.iter().find(|file| file.0 == wanted).ok_or_else(Failure::not_found)?;
    if method != Method::GET && method != Method::HEAD {
        return Err(Failure::wrong_method());
    }
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}
