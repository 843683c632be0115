//! One subscription, fed by one to each server.

use callgate_mcp::{Json, Message, method};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::servers::Route;
use crate::session::Request;
use crate::session::news::{TOOLS, TOPICS};
use crate::session::relay::Ending;
use crate::session::subscription::{FILTER, RESOURCES, wants};

const MAX_RESOURCES: usize = 1000;
const REJOIN_PAUSE: std::time::Duration = std::time::Duration::from_secs(2);

impl Request {
    pub(super) async fn listen_to_all(&self, request: &Message) {
        let topics: Vec<_> = TOPICS.into_iter().filter(|topic| wants(request, *topic)).collect();
        let filter = Json::object(topics.iter().map(|topic| (topic.filter, true.into())));
        let mut changes = self.session.changes();
        let mut resources = Vec::new();
        for uri in request
            .at(&[FILTER, RESOURCES])
            .iter()
            .flat_map(Json::elements)
            .take(MAX_RESOURCES)
            .collect::<Vec<_>>()
        {
            let owner = self.find_resource(&uri.as_str().unwrap_or_default(), request).await;
            resources.extend(owner.map(|route| (route.name, uri)));
        }
        let with_resources = |of: Option<&Route>| {
            let own = resources.iter().filter(|(server, _)| of.is_none_or(|route| route.name == *server));
            let uris: Vec<_> = own.map(|(_, uri)| uri.clone()).collect();
            if uris.is_empty() { filter.clone() } else { filter.with(RESOURCES, Json::array(uris)) }
        };
        self.acknowledge(with_resources(None)).await;

        // Whenever a server comes or goes, all are subscribed to anew.
        while !self.open.cancelled().is_cancelled() {
            let (round, routes) = (self.open.cancelled().child_token(), self.session.servers.all(true));
            let follow = |route| {
                self.follow(
                    route,
                    request.clone().with_at(&[FILTER], with_resources(Some(route))),
                    round.clone(),
                )
            };
            let announce = async {
                while let Some(changed) = round.run_until_cancelled(changes.next()).await {
                    for topic in changed.iter().filter(|topic| topics.contains(topic)) {
                        self.announce(*topic).await;
                    }
                    if changed == TOPICS {
                        round.cancel();
                    }
                }
            };
            tokio::join!(join_all(routes.iter().map(follow)), announce);
        }
    }

    /// Subscribes again whenever the stream is lost, but not to a server that refuses.
    async fn follow(&self, route: &Route, request: Message, until: CancellationToken) {
        let mut rejoining = false;
        while !until.is_cancelled() {
            if let Ok(mut leg) = self.send(route, request.clone(), until.clone()).await {
                loop {
                    match self.next(&mut leg).await {
                        Ok(related) if related.item.method() != method::ACKNOWLEDGED => {
                            self.tell(related).await
                        }
                        Ok(_) if rejoining && wants(&request, TOOLS) => self.announce(TOOLS).await,
                        Ok(_) => {}
                        Err(Ending::Answer(answer)) if answer.item.error_code().is_some() => return,
                        Err(_) => break,
                    }
                }
            }
            until.run_until_cancelled(tokio::time::sleep(REJOIN_PAUSE)).await;
            rejoining = true;
        }
    }
}
