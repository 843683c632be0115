//! A tool call's way through the session. There is no other way from a client's call to a server.

use std::pin::pin;

use callgate_gate::{Origin, Permit, Ruling, Tool};
use callgate_mcp::{Message, Role, ToolCall, code};

use super::relay::Ending;
use super::{Request, denial};
use crate::http::header_values;
use crate::servers::Route;

impl Request {
    pub(super) async fn call(mut self, call: ToolCall) {
        let cancelled = self.open.cancelled().clone();
        if self.client.hangup.is_none()
            && cancelled.run_until_cancelled(self.open.wait_in_line(call.name())).await.is_none()
        {
            return;
        }
        let (route, call) = match self.route_call(call).await {
            Ok(routed) => routed,
            Err((code, cause)) => {
                self.session.gate.record_refusal(callgate_mcp::method::CALL_TOOL, &cause);
                return self.refuse(code, &cause).await;
            }
        };
        let form = denial::Form::of(call.message());
        match self.ask_gate(&route, call, form).await {
            Some(Ok(permit)) => self.forward(&route, permit, form).await,
            Some(Err(answer)) => self.answer(&answer).await,
            None => {}
        }
    }

    /// Finds the call's server, and gives the call as that server names it.
    async fn route_call(&mut self, call: ToolCall) -> Result<(Route, ToolCall), (i64, String)> {
        let unknown = |name: &str| (code::INVALID_PARAMS, format!("Unknown tool: {name}"));
        let (route, call) = match self.session.servers.only(self.modern) {
            Some(route) => (route, call),
            None => {
                let found = Box::pin(self.find_tool(&call)).await;
                let (route, name) = found.ok_or_else(|| unknown(call.name()))?;
                (route, call.with_name(&name).map_err(|cause| (code::INVALID_PARAMS, cause))?)
            }
        };
        if self.modern {
            Box::pin(self.mirror_arguments(&route, &call))
                .await
                .map_err(|cause| (code::HEADER_MISMATCH, cause))?;
        }
        Ok((route, call))
    }

    /// Checks the client's `Mcp-Param-*` headers against the arguments, and makes the server's from them.
    async fn mirror_arguments(&mut self, route: &Route, call: &ToolCall) -> Result<(), String> {
        let extras = &mut self.client.extras;
        let Ok(link) = route.connection.link().await else { return Ok(()) };
        if link.is_http() || extras.client_headers.is_some() {
            let mirrors = link.mirrors(call.name(), call.message(), extras).await;
            if let Some(headers) = &extras.client_headers {
                mirrors.check(call.arguments(), |name| header_values(headers, name))?;
            }
            extras.params = mirrors.headers(call.arguments());
        }
        Ok(())
    }

    /// Gives a permit, or what to answer instead. `None` if the call is cancelled before it has taken anything.
    async fn ask_gate(
        &mut self,
        route: &Route,
        call: ToolCall,
        form: denial::Form,
    ) -> Option<Result<Permit, Message>> {
        let (session, cancelled) = (std::sync::Arc::clone(&self.session), self.open.cancelled().clone());
        let (call, prompted) = super::prompt::take_answer(call);
        let asking = call.message().clone();
        let tool = cancelled.run_until_cancelled(self.look_up(route, &call)).await?;
        let origin = Origin {
            tool: &tool,
            caller: &self.client.caller,
            session: &session.label,
            server: route.alias(),
            place: &route.place,
        };
        let ruling = cancelled.run_until_cancelled(pin!(session.gate.judge(call, origin))).await?;
        let judged = match ruling {
            Ok(_) if cancelled.is_cancelled() => return None,
            Ok(Ruling::Cleared(judged)) => Ok(judged),
            Ok(Ruling::Held(held)) => Box::pin(self.hold(held, &asking, prompted, form)).await?,
            Err(denied) => Err(form.answer(&self.open.id, &denied)),
        };
        Some(match judged {
            Ok(judged) => judged.commit().await.map_err(|denied| form.answer(&self.open.id, &denied)),
            Err(answer) => Err(answer),
        })
    }

    async fn look_up(&self, route: &Route, call: &ToolCall) -> Tool {
        if !self.session.gate.snapshot().needs_definition(route.alias(), call.name()) {
            return Tool::Unknown("the policy has just changed".into());
        }
        match route.connection.link().await {
            Ok(link) => link
                .definition(call.name(), call.message(), &self.client.extras)
                .await
                .map_or_else(Tool::Unknown, Tool::Listed),
            Err(lost) => Tool::Unknown(format!("the server is down: {lost}")),
        }
    }

    async fn forward(&mut self, route: &Route, permit: Permit, form: denial::Form) {
        let (request, mut forwarded) = permit.into_request();
        match self.relay(route, request).await {
            Ending::Answer(answer) => {
                let (answer, turn) = answer.split();
                // A slow plugin must not hold up the answers behind this one.
                let _turn = (!forwarded.is_inspected()).then_some(turn);
                let answer = forwarded
                    .answered(answer)
                    .await
                    .unwrap_or_else(|denied| form.answer(&self.open.id, &denied));
                let untyped = self.modern
                    && answer.role() == Role::Result
                    && forwarded.is_inspected()
                    && answer.at(&["resultType"]).is_none();
                self.answer(&if untyped { answer.with_at(&["resultType"], "complete") } else { answer })
                    .await;
            }
            Ending::Lost(lost) => {
                if !lost.may_have_run {
                    forwarded.never_sent().await;
                }
                self.fail(route, &lost).await;
            }
            Ending::Cancelled => forwarded.cancelled(),
        }
    }
}
