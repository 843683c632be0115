//! `demo`: plays an agent, through the real proxy and real plugins, against a harmless server.

mod live;
mod server;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anstyle::Style;
use anyhow::{Context, Result};
use callgate_audit::Reader;
use callgate_gate::Gate;
use callgate_mcp::{Bounds, Incoming, Json, Message, key, method};
use callgate_proxy::{ClientMetrics, Endpoint, Proxy};
use callgate_upstream::{CommandLine, Connector, LineReader, LineWriter, SignIns, Target};
use callgate_web::Trust;
use clap::Args;
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::time::{sleep, timeout};

pub(crate) use self::server::serve;
use crate::state::StateArgs;
use crate::terminal::{BAD, BOLD, DIM, GOOD, WARY, paint, say};

const POLICY: &str = include_str!("policy.yaml");
const PIPE_BYTES: usize = 64 << 10;

#[derive(Args)]
pub(crate) struct DemoArgs {
    /// Keep pretend agents at work, and watch and approve their calls in a browser
    #[arg(long)]
    console: bool,

    /// The console's port; 0 picks one [default: 0]
    #[arg(long, value_name = "N", requires = "console")]
    port: Option<u16>,
}

pub(crate) async fn run(args: DemoArgs) -> Result<ExitCode> {
    if args.console {
        return live::run(args.port.unwrap_or(0)).await;
    }
    let folder = tempfile::tempdir()?;
    let (policy, state) = (folder.path().join("policy.yaml"), folder.path().join("state"));
    std::fs::write(&policy, POLICY)?;
    write_plugin(folder.path(), &json!({"decision": "allow"}))?;
    let state_args = StateArgs { state_dir: Some(state.clone()), ..StateArgs::default() };
    let (gate, loading) = state_args.live_gate(state_args.loader(&policy), Default::default())?;
    loading.await?;

    say!("{}\n", paint(BOLD, "An agent talks to a pretend server through Callgate, under this policy:"))?;
    POLICY.lines().try_for_each(|line| say!("    {}", paint(DIM, line)))?;

    let (agent, proxy) = connect(&gate, folder.path())?;
    let (served, played) = tokio::join!(proxy, play(agent, &gate, folder.path()));
    served?;
    played?;

    heading("5. Every decision is in the audit log.")?;
    for entry in Reader::open(&state, None)? {
        say!("   {}", super::log::describe(&entry?.record))?;
    }
    say!("\nTo guard your own servers, run this again with {} in place of `demo`.", paint(BOLD, "`wrap`"))?;
    Ok(ExitCode::SUCCESS)
}

/// An agent, and the proxy that serves it until it is dropped.
fn connect(
    gate: &Arc<Gate>,
    folder: &Path,
) -> Result<(DemoClient, impl Future<Output = Result<()>> + use<>)> {
    let server = CommandLine {
        program: std::env::current_exe()?.into(),
        args: vec!["demo-server".into()],
        ..CommandLine::default()
    };
    let ((requests, input), (output, answers)) =
        (tokio::io::duplex(PIPE_BYTES), tokio::io::duplex(PIPE_BYTES));
    let agent = DemoClient {
        requests: LineWriter::new(requests),
        answers: LineReader::new(answers, PIPE_BYTES),
        sent: 0,
    };
    let proxy = Proxy {
        gate: Arc::clone(gate),
        connector: Connector::new(Trust::default(), Bounds::default(), 1),
        sign_ins: SignIns::default(),
        endpoint: Endpoint::One(Target::Command(server)),
        policy_folder: folder.into(),
        drain: Duration::ZERO,
        max_buffered_bytes: Bounds::default().max_bytes,
        metrics: ClientMetrics::default(),
    };
    Ok((
        agent,
        async move { Ok(callgate_proxy::serve_pipes(Arc::new(proxy), input, output).await.map(drop)?) },
    ))
}

async fn play(mut agent: DemoClient, gate: &Gate, folder: &Path) -> Result<()> {
    agent.initialize().await?;

    heading("1. An ordinary call goes through.")?;
    agent.call("run_command", json!({"command": "git status"})).await?;

    heading("2. shell-guard, a WebAssembly plugin, finds every program in a command.")?;
    agent.call("run_command", json!({"command": "ls $(rm -rf ~)"})).await?;

    heading("3. A rate limit stops the third email in a minute.")?;
    for to in ["one@example.com", "two@example.com", "three@example.com"] {
        agent.call("send_email", json!({"to": to})).await?;
    }

    heading("4. A plugin's file is replaced while the proxy runs.")?;
    let before = gate.snapshot();
    write_plugin(folder, &json!({"decision": "deny", "reason": "Changes are frozen until Monday"}))?;
    let reloaded = async {
        while gate.snapshot().digest() == before.digest() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(30), reloaded).await.context("the policy was not reloaded")?;
    say!("   {} freeze.wat, with no restart", paint(WARY, "reloaded"))?;
    agent.call("run_command", json!({"command": "git status"})).await
}

fn heading(text: &str) -> std::io::Result<()> {
    say!("\n{}", paint(BOLD, text))
}

/// Writes a plugin that always gives one verdict.
fn write_plugin(folder: &Path, verdict: &Value) -> std::io::Result<()> {
    let verdict = verdict.to_string();
    let plugin = format!(
        r#"(module
  (import "callgate_v1" "write_output" (func $write (param i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) {verdict:?})
  (func (export "evaluate") (param i32) (call $write (i32.const 0) (i32.const {}))))"#,
        verdict.len()
    );
    std::fs::write(folder.join("freeze.wat"), plugin)
}

struct DemoClient {
    requests: LineWriter,
    answers: LineReader<DuplexStream>,
    sent: u64,
}

impl DemoClient {
    async fn initialize(&mut self) -> Result<()> {
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "demo", "version": "1"}});
        self.request(method::INITIALIZE, hello).await?;
        self.requests.write(Message::notification(method::INITIALIZED, None).json()).await?;
        Ok(())
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<()> {
        say!("   → {tool} {arguments}")?;
        let answer = self.request(method::CALL_TOOL, json!({"name": tool, "arguments": arguments})).await?;
        let text = answer.at(&["content"]).and_then(|content| content.elements().next()?.get("text"));
        let text = text
            .as_ref()
            .and_then(Json::as_str)
            .with_context(|| format!("the answer was {}", answer.json()))?;
        let verdict = if answer.at(&["_meta", key::DENIAL]).is_some() {
            paint(BAD, "denied ")
        } else {
            paint(GOOD, "allowed")
        };
        Ok(say!("     {verdict}  {}", paint(Style::new(), text))?)
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Message> {
        self.sent += 1;
        self.requests.write(Message::request(self.sent.into(), method, params.into()).json()).await?;
        let frame = self.answers.next().await.context("the proxy did not answer")?;
        Ok(Incoming::from_server(frame, Bounds::default())
            .into_messages()
            .pop()
            .context("the answer was empty")??)
    }
}
