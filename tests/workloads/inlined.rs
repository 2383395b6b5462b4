// A method, a closure and iterators, all inlined into `work`.
struct Mixer(u64);

impl Mixer {
    #[inline(always)]
    fn stir(&self, value: u64) -> u64 {
        unsafe { std::ptr::read_volatile(&self.0) }.wrapping_mul(value) ^ (value >> 3)
    }
}

#[inline(never)]
fn work(mixer: &Mixer, laps: u64) -> u64 {
    (0..laps).map(|lap| mixer.stir(lap)).fold(0, |all, one| all ^ one)
}

fn main() {
    let count = std::env::args().count() as u64;
    println!("{}", work(&Mixer(count), count));
}
