/// glibc's allocator stops for 10 ms and more after a flood of events, which delays key presses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    saltscope::main()
}
