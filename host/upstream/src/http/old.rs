//! The HTTP+SSE transport of 2024: one stream carries everything back, and names where to post.

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Frame;
use tokio::time::timeout;

use super::Http;
use super::answers::{Events, Rejection, is_stream};
use crate::event::{Lost, Turns};
use crate::link::Extras;
use crate::pending::Stream;

const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

impl Http {
    pub(super) async fn open_old_stream(self: &Arc<Self>, extras: &Extras) -> Result<(), Rejection> {
        let silent = |_| Lost::unsent("it named no endpoint for messages");
        let mut events = timeout(ENDPOINT_TIMEOUT, self.find_endpoint(extras)).await.map_err(silent)??;
        if let Some(shared_entry) = &self.shared_entry {
            shared_entry.pin();
        }
        let http = Arc::clone(self);
        tokio::spawn(async move {
            let turns = Turns::new();
            let reading = async {
                while let Some(data) = events.next_message().await {
                    http.hand_on(data, Stream::Shared, None, &turns).await;
                }
                turns.next().await
            };
            http.pending.ended.run_until_cancelled(reading).await;
            http.pending.end("it closed its stream");
        });
        Ok(())
    }

    async fn find_endpoint(&self, extras: &Extras) -> Result<Events, Rejection> {
        let response = self.accepted(self.get_stream(extras, None).await?).await?;
        if !is_stream(&response) {
            return Err(Lost::unsent("it does not speak HTTP+SSE at this URL").into());
        }
        let (home, mut events) = (self.home()?, Events::new(response, self.pending.bounds.max_bytes));
        while let Some(event) = events.next().await {
            if let ("endpoint", Frame::Whole(path)) = (event.name.as_str(), event.data) {
                let url = home
                    .url
                    .join(String::from_utf8_lossy(&path).trim())
                    .ok()
                    .filter(|url| url.origin() == home.url.origin());
                let url = url.ok_or_else(|| Lost::unsent("its endpoint is on another origin"))?;
                self.state.lock().endpoint = Some(self.web.address(url)?);
                return Ok(events);
            }
        }
        Err(Lost::unsent("it closed its stream").into())
    }
}
