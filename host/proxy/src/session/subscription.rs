//! `subscriptions/listen`: the server's notifications, and Callgate's own when a reload changes the tools.

use std::sync::atomic::Ordering::Relaxed;

use callgate_mcp::{Json, Message, Passthrough, code, key, method};

use super::Request;
use super::relay::Ending;

const TOOLS: [&str; 2] = ["notifications", "toolsListChanged"];

impl Request {
    pub(super) async fn listen(mut self, request: Passthrough) {
        let request = self.without_denied_topics(request.into_message());
        let wants_tools = request.at(&TOOLS).and_then(|wanted| wanted.as_bool()) == Some(true);
        let mut exchange = match self.send(request).await {
            Ok(exchange) => exchange,
            Err(lost) => return self.fail(&lost).await,
        };
        let mut changes = self.session.gate.list_changes();
        let mut announcing = false;
        let ending = loop {
            tokio::select! {
                next = self.next(&mut exchange) => match next {
                    Ok(related) if wants_tools && related.item.method() == method::ACKNOWLEDGED => {
                        announcing = true;
                        self.client.send(related.item.clone().with_at(&TOOLS, true).json()).await;
                    }
                    Ok(related) => self.client.send(related.item.json()).await,
                    Err(ending) => break ending,
                },
                Ok(()) = changes.changed(), if announcing => self.announce().await,
            }
        };
        let promised = wants_tools && self.session.promised_by_discovery.load(Relaxed);
        match ending {
            Ending::Answer(answer)
                if promised && answer.item.error_code() == Some(code::METHOD_NOT_FOUND) =>
            {
                drop(answer);
                self.listen_alone().await;
            }
            Ending::Answer(answer) => self.answer(&answer.item).await,
            Ending::Lost(lost) => self.fail(&lost).await,
            Ending::Cancelled => {}
        }
    }

    /// Keeps the promise of `listChanged` for a server that has no subscriptions.
    async fn listen_alone(&self) {
        let mut changes = self.session.gate.list_changes();
        self.client.send(self.tagged(method::ACKNOWLEDGED).with_at(&TOOLS, true).json()).await;
        while let Some(Ok(())) = self.open.cancelled().run_until_cancelled(changes.changed()).await {
            self.announce().await;
        }
    }

    async fn announce(&self) {
        self.client.send(self.tagged(method::TOOLS_CHANGED).json()).await;
    }

    fn tagged(&self, method: &str) -> Message {
        Message::notification(method, None).with_at(&["_meta", key::SUBSCRIPTION_ID], self.open.id.clone())
    }

    fn without_denied_topics(&self, request: Message) -> Message {
        let Some(topics) = request
            .at(&["notifications"])
            .filter(|_| !self.session.gate.version().policy().allows_resources())
        else {
            return request;
        };
        let allowed = topics.members().filter_map(|(topic, value)| {
            let topic = topic.as_str()?.into_owned();
            (callgate_mcp::fold_key(&topic) != "resourcesubscriptions").then_some((topic, value))
        });
        request.with_at(&["notifications"], Json::object(allowed))
    }
}
