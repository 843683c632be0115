//! `subscriptions/listen`: a server's notifications, and Callgate's own when a list changes.

use callgate_mcp::{Json, Message, code, fold_key, key, method};

use super::Request;
use super::news::{TOOLS, Topic};
use super::relay::Ending;
use crate::servers::Route;

pub(super) const FILTER: &str = "notifications";
pub(super) const RESOURCES: &str = "resourceSubscriptions";

impl Request {
    pub(super) async fn listen(mut self, route: &Route, request: Message) {
        let allowed = self.session.gate.snapshot().policy().allows_resources(route.alias());
        let request = if allowed { request } else { without_resources(request) };
        let wants_tools = wants(&request, TOOLS);
        let sent = self.send(route, request, self.open.cancelled().clone()).await;
        self.open.sent();
        let mut leg = match sent {
            Ok(leg) => leg,
            Err(lost) => return self.fail(route, &lost).await,
        };
        let (mut changes, mut announcing) = (self.session.changes(), false);
        let ending = loop {
            tokio::select! {
                next = self.next(&mut leg) => match next {
                    Ok(related) if wants_tools && related.item.method() == method::ACKNOWLEDGED => {
                        announcing = true;
                        self.client.outlet.send(related.item.clone().with_at(&[FILTER, TOOLS.filter], true).json()).await;
                    }
                    Ok(related) => self.tell(related).await,
                    Err(ending) => break ending,
                },
                _ = changes.next() => {
                    if announcing {
                        self.announce(TOOLS).await;
                    }
                    // The subscription would keep a server running that a reload has replaced.
                    if !self.session.servers.only(true).is_some_and(|now| now.is(route)) {
                        return self.answer(&self.closing()).await;
                    }
                }
            }
        };
        let promised = wants_tools && self.session.promised_tools_by_discovery();
        match ending {
            Ending::Answer(answer)
                if promised && answer.item.error_code() == Some(code::METHOD_NOT_FOUND) =>
            {
                drop(answer);
                self.listen_alone().await;
            }
            Ending::Answer(answer) => self.answer(&answer.item).await,
            Ending::Lost(lost) => self.fail(route, &lost).await,
            Ending::Cancelled => {}
        }
    }

    /// Keeps the promise of `listChanged` for a server that has no subscriptions.
    async fn listen_alone(&self) {
        let mut changes = self.session.changes();
        self.acknowledge(Json::object([(TOOLS.filter, true.into())])).await;
        while self.open.cancelled().run_until_cancelled(changes.next()).await.is_some() {
            self.announce(TOOLS).await;
        }
    }

    pub(super) async fn acknowledge(&self, filter: Json) {
        self.client
            .outlet
            .send(
                self.tagged(Message::notification(method::ACKNOWLEDGED, None))
                    .with_at(&[FILTER], filter)
                    .json(),
            )
            .await;
    }

    pub(super) async fn announce(&self, topic: Topic) {
        self.client.outlet.send(self.tagged(Message::notification(topic.notification, None)).json()).await;
    }

    fn closing(&self) -> Message {
        self.tagged(Message::result(&self.open.id, Json::object([("resultType", "complete".into())])))
    }

    fn tagged(&self, message: Message) -> Message {
        message.with_at(&["_meta", key::SUBSCRIPTION_ID], self.open.id.clone())
    }
}

pub(super) fn wants(request: &Message, topic: Topic) -> bool {
    request.at(&[FILTER, topic.filter]) == Some(true.into())
}

fn without_resources(request: Message) -> Message {
    let Some(filter) = request.at(&[FILTER]) else { return request };
    let rest = filter.members().filter_map(|(name, value)| {
        let name = name.as_str()?.into_owned();
        (fold_key(&name) != fold_key(RESOURCES)).then_some((name, value))
    });
    request.with_at(&[FILTER], Json::object(rest))
}
