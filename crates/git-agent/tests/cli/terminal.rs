use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::process::{Child, Command};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};

/// A program with a person at its terminal.
pub struct Terminal {
    pub child: Child,
    screen: File,
}

impl Terminal {
    pub fn start(command: &mut Command) -> Self {
        let screen = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&screen).unwrap();
        let name = std::ffi::OsString::from_vec(pty::ptsname(&screen, Vec::new()).unwrap().into_bytes());
        let end = || File::options().read(true).write(true).open(&name).unwrap();
        Self { child: command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap(), screen }
    }

    /// Types a line once the terminal has stopped showing what is typed.
    #[track_caller]
    pub fn secretly(&mut self, sign: &str, line: &str) {
        self.on(&[sign], "");
        agent_testkit::wait_until(|| !tcgetattr(&self.screen).unwrap().local_modes.contains(LocalModes::ECHO));
        self.on(&[], &format!("{line}\n"));
    }

    /// Waits for each of `signs` in turn, then types.
    #[track_caller]
    pub fn on(&mut self, signs: &[&str], keys: &str) {
        for sign in signs {
            let (mut seen, mut byte) = (Vec::new(), [0]);
            while !seen.ends_with(sign.as_bytes()) {
                let ready =
                    poll(&mut [PollFd::new(&self.screen, PollFlags::IN)], Some(&Timespec { tv_sec: 30, tv_nsec: 0 }));
                let arrived = ready == Ok(1) && seen.len() < 50_000 && self.screen.read_exact(&mut byte).is_ok();
                assert!(arrived, "no {sign} in {:?}", String::from_utf8_lossy(&seen));
                seen.extend(byte);
            }
        }
        self.screen.write_all(keys.as_bytes()).unwrap();
    }
}
