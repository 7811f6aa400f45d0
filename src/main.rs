fn main() -> std::process::ExitCode {
    saltscope::main()
}
