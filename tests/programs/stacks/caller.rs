//! Launches through `launcher.hip`, from inside an iterator of the standard library.

unsafe extern "C" {
    safe fn launch(tag: u32) -> i32;
    safe fn synchronize() -> i32;
}

#[inline(never)]
fn train() {
    (1..=3).for_each(|tag| assert_eq!(launch(tag), 0)); // launch
}

fn main() {
    train();
    assert_eq!(synchronize(), 0);
}
