//! An unreliable network before a forge or a git daemon on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub struct Relay {
    pub port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    is_away: AtomicBool,
    lost: AtomicUsize,
    chance: Mutex<fastrand::Rng>,
    loss: f64,
}

impl Relay {
    /// Of the pushes and of the other writes, the share `loss` reaches the server while its answer does not come back.
    pub fn start(server: u16, seed: u64, loss: f64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let chance = Mutex::new(fastrand::Rng::with_seed(seed));
        let shared = Arc::new(Shared { is_away: false.into(), lost: 0.into(), chance, loss });
        let relay = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || {
                    TcpStream::connect(("127.0.0.1", server)).map(|it| shared.join(&client, &it))
                });
            }
        });
        relay
    }

    /// While it is, every connection is cut.
    pub fn set_away(&self, is_away: bool) {
        self.shared.is_away.store(is_away, Relaxed);
    }

    pub fn answers_lost(&self) -> usize {
        self.shared.lost.load(Relaxed)
    }
}

impl Shared {
    fn join(&self, client: &TcpStream, server: &TcpStream) {
        let is_doomed = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                self.pump(client, server, |bytes| {
                    // A push asks for a report.
                    let is_write =
                        bytes.starts_with(b"POST /api/") || bytes.windows(13).any(|it| it == b"report-status");
                    is_doomed.fetch_or(is_write && self.chance.lock().unwrap().f64() < self.loss, Relaxed);
                    true
                })
            });
            // The server is given the time to finish, and then the connection ends.
            self.pump(server, client, |_| {
                !is_doomed.load(Relaxed) || server.set_read_timeout(Some(Duration::from_secs(1))).is_err()
            });
        });
        self.lost.fetch_add(is_doomed.into_inner().into(), Relaxed);
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
        let mut buffer = [0; 16_384];
        _ = to.set_nodelay(true);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if self.is_away.load(Relaxed) || passes(&buffer[..length]) && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }
}
