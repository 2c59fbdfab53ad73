//! Server processes that never outlive the test that started them.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const START_ATTEMPTS: usize = 3;

/// Becomes the server, and leaves a watcher on our pipe. A line ends the process group. So does the end of the pipe,
/// which is all that a killed test leaves, and then the data goes too.
const WATCHER: &str = r#"exec 3<&0
{ read -r _ <&3 || { kill -9 $$; sleep 1; rm -rf -- "$0"; }; kill -9 0; } &
exec "$@" </dev/null 3<&-"#;

/// Says why a test does not run. Fails it instead if `CI=true` or `PREFIXFS_REQUIRE_ALL=1`.
pub fn skip(reason: &str) {
    let is = |name, value| env::var(name).is_ok_and(|found| found == value);
    assert!(!is("CI", "true") && !is("PREFIXFS_REQUIRE_ALL", "1"), "cannot skip: {reason}");
    // Not `eprintln!`, which the test harness hides when a test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED: {reason}");
}

/// The program that `variable` names, or else `name` on the `PATH`. Without either, the test is skipped.
pub(crate) fn find_program(name: &str, variable: &str) -> Option<PathBuf> {
    let on_path = || {
        let path = env::var_os("PATH")?;
        env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file())
    };
    let named = env::var_os(variable).filter(|value| !value.is_empty());
    let found = named.map(PathBuf::from).or_else(on_path);
    if found.is_none() {
        skip(&format!("`{name}` is not on the PATH, and {variable} is not set"));
    }
    found.and_then(|program| std::path::absolute(program).ok())
}

/// Loopback addresses that were free a moment ago.
pub(crate) fn free_addresses<const N: usize>() -> [SocketAddr; N] {
    let listeners = [(); N].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    listeners.map(|listener| listener.local_addr().unwrap())
}

/// Starts again on a failure, since another process can take a free port first.
pub(crate) fn start_with_retries<T>(mut start: impl FnMut() -> Result<T, String>) -> T {
    let mut outcome = start();
    for _ in 1..START_ATTEMPTS {
        outcome = outcome.or_else(|_| start());
    }
    outcome.unwrap_or_else(|failure| panic!("{failure}"))
}

#[derive(Debug)]
pub(crate) struct Process(Child);

impl Process {
    /// A command that runs `program` in `dir`, with none of our environment but `PATH`.
    pub fn command(program: impl AsRef<OsStr>, dir: &Path) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", WATCHER]).arg(dir).arg(program).current_dir(dir).process_group(0);
        command.env_clear().env("HOME", dir).env("PATH", env::var_os("PATH").unwrap_or_default());
        command
    }

    /// Runs a [`command`](Self::command) and waits until it is `ready`. A failure comes with the server's log.
    pub fn start(command: &mut Command, mut ready: impl FnMut() -> bool) -> Result<Self, String> {
        let log_path = command.get_current_dir().unwrap().join("server.log");
        let log = fs::File::create(&log_path).unwrap();
        command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut process = Self(command.spawn().unwrap());
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline && process.0.try_wait().unwrap().is_none() {
            if ready() {
                return Ok(process);
            }
            thread::sleep(Duration::from_millis(25));
        }
        let log = fs::read_to_string(log_path).unwrap_or_default();
        Err(format!("the server did not start:\n{log}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}
