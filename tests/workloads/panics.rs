// A thread that sorts through a closure, and panics now and then.
use std::{io, panic, ptr, thread, time::Instant};

fn black_box(value: u64) -> u64 {
    unsafe { ptr::read_volatile(&value) }
}

#[inline(never)]
fn weigh(value: u64) -> u64 {
    (0..50).fold(value, |sum, lap| black_box(sum.rotate_left(5) ^ lap))
}

#[inline(never)]
fn arrange(seed: u64) {
    let mut values: Vec<u64> = (seed..seed + 200).collect();
    values.sort_by_key(|&value| weigh(value));
    panic::resume_unwind(Box::new(values[0]));
}

#[inline(never)]
fn repeat() {
    let start = Instant::now();
    while start.elapsed().as_secs() < 2 {
        let _ = panic::catch_unwind(|| arrange(black_box(1)));
    }
}

fn main() {
    println!("ready");
    io::stdin().read_line(&mut String::new()).unwrap();
    let busy = thread::Builder::new().name("busy".into());
    busy.spawn(repeat).unwrap().join().unwrap();
    println!("{{}}");
}
