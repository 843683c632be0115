//! The `callgate` command.

mod allocator;
mod args;
mod commands;
mod desktop;
mod files;
mod logging;
mod sign_in;
mod state;
mod terminal;
mod webhook;

use std::process::ExitCode;

use callgate_gate::LoadError;
use callgate_trace::{Export, Starter};
use clap::Parser;
use tokio::runtime::Builder;
use tracing::level_filters::LevelFilter;

use self::args::{Cli, Command};

fn main() -> ExitCode {
    allocator::release_memory_promptly();
    callgate_os::launcher::restore_environment();
    callgate_os::process::conserve_address_space();
    if let Err(cause) = callgate_os::signals::survive_file_size_limit() {
        terminal::error(&format!("cannot install a signal handler: {cause}"));
        return ExitCode::FAILURE;
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == callgate_sandbox::COMPILE_COMMAND) {
        return callgate_sandbox::compile_for_parent();
    }
    let cli = Cli::parse();
    let quiet = matches!(cli.subcommand, Some(Command::Demo(_) | Command::Test(_) | Command::Replay(_)));
    let starter = if cli.serve.listens() { Starter::Operator } else { Starter::Client };
    let export = if cli.subcommand.is_none() { Export::from_env(starter) } else { Ok(None) };
    let log = logging::start(
        cli.log_level.unwrap_or(if quiet { LevelFilter::WARN } else { LevelFilter::INFO }),
        cli.log_format,
        export.as_ref().ok().and_then(Option::as_ref),
    );
    // The variables may be meant for the client that started Callgate, so they never stop it.
    let export = export.inspect_err(|error| match starter {
        Starter::Operator => tracing::error!("no traces are exported: {error}"),
        Starter::Client => tracing::info!("no traces are exported: {error}"),
    });
    let log_format = cli.log_format;
    let outcome = run(cli, &log);
    if let Ok(Some(export)) = export {
        export.finish();
    }
    log.finish();
    outcome.unwrap_or_else(|error| {
        match error.downcast_ref() {
            _ if error.downcast_ref().is_some_and(terminal::is_closed) => return ExitCode::SUCCESS,
            _ if log_format == logging::Format::Json => logging::write_last_error(&error),
            Some(LoadError::Invalid(problems)) => terminal::problems(problems),
            _ => terminal::error(&error),
        }
        ExitCode::FAILURE
    })
}

fn run(mut cli: Cli, log: &logging::Log) -> anyhow::Result<ExitCode> {
    cli.state.dsn_file = cli.state.state_dsn.as_deref().and_then(commands::dsn_file::path_in);
    cli.state.state_dsn = cli.state.state_dsn.take().map(commands::dsn_file::resolve).transpose()?;
    // A stdio client gets one thread, because passing a message between threads costs more than handling it.
    let mut runtime =
        if cli.serve.listens() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match cli.subcommand {
            None => commands::serve::run(cli.serve, &cli.state, log).await,
            Some(Command::Demo(args)) => commands::demo::run(args).await,
            Some(Command::Marks(command)) => commands::marks::run(command, &cli.state).await,
            Some(Command::Approvals(command)) => commands::approvals::run(command, &cli.state).await,
            Some(Command::Console(args)) => commands::console::run(args, &cli.state).await,
            Some(Command::Status(args)) => commands::status::run(&args, &cli.state).await,
            Some(Command::DemoServer) => commands::demo::serve().await,
            Some(Command::Validate(args)) => commands::validate::run(&args, &cli.state).await,
            Some(Command::Check(args)) => commands::check::run(args, &cli.state).await,
            Some(Command::Plugin(command)) => commands::plugin::run(command, &cli.state).await,
            Some(Command::Push(args)) => commands::push::run(args, &cli.state).await,
            Some(Command::Pull(args)) => commands::pull::run(args, &cli.state).await,
            Some(Command::Log(args)) => commands::log::run(&args, &cli.state).await,
            Some(Command::Scan(args)) => commands::scan::run(args, &cli.state).await,
            Some(Command::Catalog(args)) => commands::catalog::run(args, &cli.state).await,
            Some(Command::Wrap(args)) => commands::wrap::run(args, &cli.state).await,
            Some(Command::Unwrap(args)) => commands::wrap::undo(args, &cli.state).await,
            Some(Command::Login(args)) => commands::login::login(args, &cli.state).await,
            Some(Command::Logout(args)) => commands::login::logout(args, &cli.state).await,
            Some(Command::Pin(args)) => commands::pin::run(args, &cli.state).await,
            Some(Command::Test(args)) => commands::test::run(args, &cli.state).await,
            Some(Command::Replay(args)) => commands::replay::run(args, &cli.state).await,
            Some(Command::Schema) => commands::validate::print_schema(),
            Some(Command::Completions(args)) => commands::completions::run(&args),
        }
    });
    runtime.block_on(cli.state.flush());
    // A read of standard input, or a plugin with a long budget, may still hold a thread.
    runtime.shutdown_background();
    outcome
}
