/// glibc's allocator stops for 10 ms and more to tidy up after a flood of events, and keys wait.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    saltscope::main()
}
