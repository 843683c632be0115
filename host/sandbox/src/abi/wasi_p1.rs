//! A minimal WASI preview 1, which gives a module a clock, random bytes and a log, and nothing else.
//!
//! It is written by hand because `wasmtime-wasi` implements real files, sockets and timers, and relies on its
//! configuration to withhold them. Here that code does not exist: every file or socket call fails. A sleep returns
//! at once instead of blocking a host thread, the clocks do not show real elapsed time, and each call does a
//! bounded amount of work, since the time limit cannot interrupt the host.

use wasmtime::{Caller, FuncType, Linker, Val};

use super::module::{memory, range};
use crate::guest::{Failure, Guest, Level, NO_NETWORK, Pipe};

pub(super) const MODULE: &str = "wasi_snapshot_preview1";
const FUNCTIONS: &str = "args_get args_sizes_get clock_res_get clock_time_get environ_get environ_sizes_get \
    fd_advise fd_allocate fd_close fd_datasync fd_fdstat_get fd_fdstat_set_flags fd_fdstat_set_rights \
    fd_filestat_get fd_filestat_set_size fd_filestat_set_times fd_pread fd_prestat_dir_name fd_prestat_get \
    fd_pwrite fd_read fd_readdir fd_renumber fd_seek fd_sync fd_tell fd_write path_create_directory \
    path_filestat_get path_filestat_set_times path_link path_open path_readlink path_remove_directory \
    path_rename path_symlink path_unlink_file poll_oneoff proc_exit proc_raise random_get sched_yield \
    sock_accept sock_recv sock_send sock_shutdown";

const SUCCESS: i32 = 0;
const BAD_DESCRIPTOR: i32 = 8;
const INVALID: i32 = 28;
/// Nothing interrupts a host call, so each does a bounded amount of work.
const MAX_ITEMS: u32 = 1024;

type Answer = wasmtime::Result<i32>;

pub(super) fn has(name: &str) -> bool {
    FUNCTIONS.split_whitespace().any(|known| known == name)
}

pub(super) fn define(linker: &mut Linker<Guest>, name: &str, signature: FuncType) -> wasmtime::Result<()> {
    let answer = |errno: i32| {
        move |_: Caller<'_, Guest>, _: &[Val], results: &mut [Val]| {
            results.fill(Val::I32(errno));
            Ok(())
        }
    };
    match name {
        "args_sizes_get" | "environ_sizes_get" => linker.func_wrap(MODULE, name, none_at_all),
        "args_get" | "environ_get" | "sched_yield" => {
            linker.func_new(MODULE, name, signature, answer(SUCCESS))
        }
        "clock_res_get" => {
            linker.func_wrap(MODULE, name, |mut caller: Caller<'_, Guest>, _: u32, at: u32| {
                put(&mut caller, at, &1_000_000_u64.to_le_bytes())
            })
        }
        "clock_time_get" => linker.func_wrap(MODULE, name, clock_time_get),
        "fd_fdstat_get" => linker.func_wrap(MODULE, name, fd_fdstat_get),
        "fd_read" => linker.func_wrap(MODULE, name, fd_read),
        "fd_write" => linker.func_wrap(MODULE, name, fd_write),
        "poll_oneoff" => linker.func_wrap(MODULE, name, poll_oneoff),
        "proc_exit" => linker.func_wrap(MODULE, name, |status: i32| {
            Err::<(), _>(wasmtime::Error::from(Failure::Exit(status)))
        }),
        "random_get" => linker.func_wrap(MODULE, name, random_get),
        _ if name.starts_with("sock_") => linker.func_new(MODULE, name, signature, refuse_socket),
        _ => linker.func_new(MODULE, name, signature, answer(BAD_DESCRIPTOR)),
    }
    .map(drop)
}

fn refuse_socket(mut caller: Caller<'_, Guest>, _: &[Val], results: &mut [Val]) -> wasmtime::Result<()> {
    let guest = caller.data_mut();
    if !std::mem::replace(&mut guest.tried_socket, true) {
        guest.log(Level::Warn, format!("it was refused a socket, because {NO_NETWORK}").as_bytes());
    }
    results.fill(Val::I32(BAD_DESCRIPTOR));
    Ok(())
}

fn none_at_all(mut caller: Caller<'_, Guest>, count_at: u32, size_at: u32) -> Answer {
    put(&mut caller, count_at, &[0; 4])?;
    put(&mut caller, size_at, &[0; 4])
}

fn clock_time_get(mut caller: Caller<'_, Guest>, clock: u32, _precision: u64, at: u32) -> Answer {
    let now = if clock == 0 { caller.data().wall_ns() } else { caller.data_mut().monotonic_ns() };
    put(&mut caller, at, &now.to_le_bytes())
}

/// The three standard streams are character devices with every right.
fn fd_fdstat_get(mut caller: Caller<'_, Guest>, descriptor: u32, at: u32) -> Answer {
    if descriptor > 2 {
        return Ok(BAD_DESCRIPTOR);
    }
    put(&mut caller, at, [2, 0x42, 0].map(u64::to_le_bytes).as_flattened())
}

fn fd_read(
    mut caller: Caller<'_, Guest>,
    descriptor: u32,
    _buffers: u32,
    _count: u32,
    read_at: u32,
) -> Answer {
    if descriptor == 0 { put(&mut caller, read_at, &[0; 4]) } else { Ok(BAD_DESCRIPTOR) }
}

fn fd_write(
    mut caller: Caller<'_, Guest>,
    descriptor: u32,
    buffers: u32,
    count: u32,
    written_at: u32,
) -> Answer {
    let pipe = match descriptor {
        1 => Pipe::Output,
        2 => Pipe::Error,
        _ => return Ok(BAD_DESCRIPTOR),
    };
    let (memory, guest) = memory(&mut caller)?;
    let bytes = |at, length| memory.get(range(at, length)).ok_or(Failure::OutOfBounds("fd_write"));
    let (numbers, _) = bytes(buffers, 8 * count.min(MAX_ITEMS) as usize)?.as_chunks::<4>();
    let mut written = 0_u32;
    for [at, length] in numbers.as_chunks().0.iter().map(|pair| pair.map(u32::from_le_bytes)) {
        guest.print(pipe, bytes(at, length as usize)?);
        written = written.saturating_add(length);
    }
    put(&mut caller, written_at, &written.to_le_bytes())
}

/// Every event has happened already, so sleeping returns at once.
fn poll_oneoff(
    mut caller: Caller<'_, Guest>,
    wanted_at: u32,
    events_at: u32,
    count: u32,
    count_at: u32,
) -> Answer {
    if !(1..=MAX_ITEMS).contains(&count) {
        return Ok(INVALID);
    }
    let wanted = memory(&mut caller)?
        .0
        .get(range(wanted_at, 48 * count as usize))
        .ok_or(Failure::OutOfBounds("poll_oneoff"))?;
    let event = |wanted: &[u8; 48]| [&wanted[..8], &[0, 0], &wanted[8..9], &[0; 21]].concat();
    let events: Vec<u8> = wanted.as_chunks().0.iter().flat_map(event).collect();
    put(&mut caller, events_at, &events)?;
    put(&mut caller, count_at, &count.to_le_bytes())
}

fn random_get(mut caller: Caller<'_, Guest>, at: u32, length: u32) -> Answer {
    put(&mut caller, at, &Guest::random(length.into())?)
}

fn put(caller: &mut Caller<'_, Guest>, at: u32, bytes: &[u8]) -> Answer {
    memory(caller)?
        .0
        .get_mut(range(at, bytes.len()))
        .ok_or(Failure::OutOfBounds("WASI"))?
        .copy_from_slice(bytes);
    Ok(SUCCESS)
}
