fn main() -> std::process::ExitCode {
    pipa_db::run_command_line()
}
