//! How much later the first answer comes through Callgate, with its plugin cached, than from the server alone.

use std::io;
use std::time::Instant;

use crate::client::{self, Client};
use crate::rounds::{self, median_ms};
use crate::route::Route;

const STARTS: usize = 20;

pub(crate) fn run() -> io::Result<()> {
    let folder = client::warm_folder(&Route::ShellGuard.policy())?;
    let mut runners = [(Route::Direct, Vec::new()), (Route::ShellGuard, Vec::new())];
    rounds::interleave(&mut runners, STARTS, |(route, times)| {
        let command = route.command(folder.path())?;
        let started = Instant::now();
        let mut client = Client::start(route.label(), command, folder.path())?;
        client.timed_call()?;
        times.push(started.elapsed());
        client.expect_denials(route.denies())
    })?;

    println!("start: from the launch, through the handshake, to the answer to the first call");
    println!("Medians of {STARTS} interleaved starts, with the plugin cached.\n");
    println!("{:<24}{:>11}{:>10}", "", "median ms", "added ms");
    let [(_, alone), _] = &runners;
    for (route, times) in &runners {
        let median = median_ms(times);
        println!("{:<24}{median:>11.1}{:>10.1}", route.label(), median - median_ms(alone));
    }
    Ok(())
}
