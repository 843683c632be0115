//! A minimal WASI 0.2, which gives a component a clock, random bytes and a log, and nothing else.
//!
//! It is written by hand because `wasmtime-wasi` implements real files, sockets and timers, and relies on its
//! configuration to withhold them. Here that code does not exist. Compilers import far more of WASI than a plugin
//! uses, so the other functions link, but using one fails the plugin's call. A sleep returns at once instead of
//! blocking a host thread, the clocks do not show real elapsed time, and handles and writes are capped.

use wasmtime::component::types::{ComponentExtern, ComponentItem};
use wasmtime::component::{ComponentType, LinkerInstance, Lower, Resource, ResourceType, Val, WasmList};
use wasmtime::{Result, StoreContextMut};

use crate::guest::{Failure, Guest, Pipe};

const PACKAGES: [&str; 7] = ["cli", "clocks", "filesystem", "http", "io", "random", "sockets"];
/// How many handles one instance may make.
const MAX_HANDLES: u32 = 10_000;
const MAX_WRITE_BYTES: u64 = 64 << 10;

type Context<'a> = StoreContextMut<'a, Guest>;
/// Every resource has this one type. Its number is [`ERROR`] for standard error, and means nothing otherwise.
type Handle = Resource<()>;
const ERROR: u32 = 2;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "the type must match WASI's")]
    Failed(Handle),
    #[component(name = "closed")]
    Closed,
}

/// Returns the interface that a WASI 0.2 import names, such as `io/streams` for `wasi:io/streams@0.2.3`.
pub(super) fn interface(import: &str) -> Option<&str> {
    let (interface, version) = import.strip_prefix("wasi:")?.split_once('@')?;
    (version.starts_with("0.2.") && PACKAGES.contains(&interface.split_once('/')?.0)).then_some(interface)
}

pub(super) fn define<'a>(
    linker: &mut LinkerInstance<'_, Guest>,
    interface: &str,
    items: impl Iterator<Item = (&'a str, ComponentExtern<'a>)>,
) -> Result<()> {
    for (name, item) in items {
        match item.ty {
            ComponentItem::Resource(_) => linker.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?,
            ComponentItem::ComponentFunc(_) => define_function(linker, interface, name)?,
            _ => {}
        }
    }
    Ok(())
}

fn define_function(linker: &mut LinkerInstance<'_, Guest>, interface: &str, name: &str) -> Result<()> {
    let mut constant = |value: Val| {
        linker.func_new(name, move |_, _, _, results| {
            results.fill(value.clone());
            Ok(())
        })
    };
    match (interface, name.trim_start_matches("[method]")) {
        ("cli/environment", "get-environment" | "get-arguments") | ("filesystem/preopens", _) => {
            constant(Val::List(Vec::new()))
        }
        ("cli/environment" | "cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", _) => {
            constant(Val::Option(None))
        }
        ("clocks/monotonic-clock", "resolution") => constant(Val::U64(1000)),
        ("cli/exit", _) => linker.func_new(name, |_, _, status, _| {
            Err(Failure::Exit((status != [Val::Result(Ok(None))]).into()).into())
        }),
        ("cli/stdin" | "cli/stdout", _) => linker.func_wrap(name, |context, (): ()| handle(context, 1)),
        ("cli/stderr", _) => linker.func_wrap(name, |context, (): ()| handle(context, ERROR)),

        ("clocks/wall-clock", "resolution") => linker.func_wrap(name, |_, (): ()| Ok((datetime(1_000_000),))),
        ("clocks/wall-clock", "now") => {
            linker.func_wrap(name, |context: Context<'_>, (): ()| Ok((datetime(context.data().wall_ns()),)))
        }
        ("clocks/monotonic-clock", "now") => linker
            .func_wrap(name, |mut context: Context<'_>, (): ()| Ok((context.data_mut().monotonic_ns(),))),
        ("clocks/monotonic-clock", _) => linker.func_wrap(name, |context, _: (u64,)| handle(context, 0)),

        ("random/insecure-seed", _) => {
            linker.func_wrap(name, |_, (): ()| Ok(((random_u64()?, random_u64()?),)))
        }
        (_, "get-random-u64" | "get-insecure-random-u64") => {
            linker.func_wrap(name, |_, (): ()| Ok((random_u64()?,)))
        }
        (_, "get-random-bytes" | "get-insecure-random-bytes") => {
            linker.func_wrap(name, |_, (length,): (u64,)| Ok((Guest::random(length)?,)))
        }

        // Everything is ready already, so sleeping returns at once.
        ("io/poll", "pollable.block") => linker.func_wrap(name, |_, _: (Handle,)| Ok(())),
        ("io/poll", "pollable.ready") => linker.func_wrap(name, |_, _: (Handle,)| Ok((true,))),
        ("io/poll", "poll") => linker
            .func_wrap(name, |_, (all,): (Vec<Handle>,)| Ok(((0..).take(all.len()).collect::<Vec<u32>>(),))),

        ("io/streams", "input-stream.subscribe" | "output-stream.subscribe") => {
            linker.func_wrap(name, |context, _: (Handle,)| handle(context, 0))
        }
        ("io/streams", "input-stream.read" | "input-stream.blocking-read") => {
            linker.func_wrap(name, |_, _: (Handle, u64)| Ok((Err::<Vec<u8>, _>(StreamError::Closed),)))
        }
        ("io/streams", "output-stream.check-write") => {
            linker.func_wrap(name, |_, _: (Handle,)| Ok((Ok::<_, StreamError>(MAX_WRITE_BYTES),)))
        }
        ("io/streams", "output-stream.flush" | "output-stream.blocking-flush") => {
            linker.func_wrap(name, |_, _: (Handle,)| Ok((Ok::<_, StreamError>(()),)))
        }
        ("io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => {
            linker.func_wrap(name, write)
        }

        _ => {
            let is_network = interface.starts_with("sockets/") || interface.starts_with("http/");
            let used = format!("wasi:{interface}");
            let failure = if is_network { Failure::Network(used) } else { Failure::Closed(used) };
            linker.func_new(name, move |_, _, _, _| Err(failure.clone().into()))
        }
    }
}

fn handle(mut context: Context<'_>, number: u32) -> Result<(Handle,)> {
    context.data_mut().handles += 1;
    if context.data().handles > MAX_HANDLES {
        return Err(Failure::Closed(format!("more than {MAX_HANDLES} handles")).into());
    }
    Ok((Resource::new_own(number),))
}

fn write(
    mut context: Context<'_>,
    (stream, bytes): (Handle, WasmList<u8>),
) -> Result<(Result<(), StreamError>,)> {
    let bytes = bytes.as_le_slice(&context);
    let kept = bytes.get(..MAX_WRITE_BYTES as usize).unwrap_or(bytes).to_vec();
    context.data_mut().print(if stream.rep() == ERROR { Pipe::Error } else { Pipe::Output }, &kept);
    Ok((Ok(()),))
}

fn datetime(nanoseconds: u64) -> Datetime {
    Datetime { seconds: nanoseconds / 1_000_000_000, nanoseconds: (nanoseconds % 1_000_000_000) as u32 }
}

fn random_u64() -> Result<u64> {
    getrandom::u64().map_err(|error| Failure::Trap(error.to_string()).into())
}
