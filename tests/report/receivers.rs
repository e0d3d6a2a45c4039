//! A mail server and a webhook receiver on loopback, each of which can be out of order.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::eventually;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Up,
    /// It answers that it cannot take the message.
    Refusing,
    HangingUp,
    /// A webhook answers with this status, and any headers after it.
    Answering(&'static str),
    /// A mail server puts off the recipient `full@`.
    MailboxFull,
}

/// Holds a conversation, and gives the message that it took.
type Protocol = fn(&TcpStream, Health) -> io::Result<Option<String>>;

pub struct Receiver {
    pub port: String,
    state: Arc<Mutex<(Health, Vec<String>)>>,
}

impl Receiver {
    pub fn smtp() -> Self {
        Self::start(smtp)
    }

    pub fn webhook() -> Self {
        Self::start(http)
    }

    fn start(protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        let state = Arc::new(Mutex::new((Health::Up, Vec::new())));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // Held throughout, so that no sender hears of a success before it is kept.
                let (health, taken) = &mut *shared.lock().unwrap();
                if *health != Health::HangingUp {
                    taken.extend(protocol(&stream, *health).unwrap_or_default());
                }
            }
        });
        Self { port, state }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hooks/private-part", self.port)
    }

    /// What makes a server send its mail here.
    pub fn flags(&self) -> Vec<&str> {
        let server = ["--smtp-host", "127.0.0.1", "--smtp-tls", "none", "--smtp-port", &self.port];
        [&server[..], &["--mail-from", "rapsheet@example.org"], &super::EAGER].concat()
    }

    pub fn set(&self, health: Health) {
        self.state.lock().unwrap().0 = health;
    }

    pub fn taken(&self) -> Vec<String> {
        self.state.lock().unwrap().1.clone()
    }

    /// All that it has taken, once that is at least `count` messages.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<String> {
        eventually(&format!("{count} messages have arrived"), || self.taken().len() >= count);
        self.taken()
    }

    #[track_caller]
    pub fn wait_for_json(&self, count: usize) -> Vec<Value> {
        self.wait_for(count).iter().map(|body| serde_json::from_str(body).unwrap()).collect()
    }
}

/// The message is the envelope's recipients, each on a line, and then the mail.
fn smtp(mut stream: &TcpStream, health: Health) -> io::Result<Option<String>> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let (mut mail, mut is_whole) = (String::new(), false);
    stream.write_all(b"220 mail.example.org\r\n")?;
    while let Some(command) = lines.next() {
        let answer = match &command[..4] {
            "MAIL" if health == Health::Refusing => "451 the disk is full",
            "RCPT" if command.contains("<left@") => "550 no such user",
            "RCPT" if command.contains("<full@") && health == Health::MailboxFull => "452 over quota",
            "RCPT" => {
                mail += &format!("{command}\n");
                "250 ok"
            }
            "DATA" => {
                stream.write_all(b"354 go on\r\n")?;
                let data = lines.by_ref().take_while(|line| line != ".");
                mail.extend(data.map(|line| format!("{}\n", line.strip_prefix('.').unwrap_or(&line))));
                is_whole = true;
                "250 queued"
            }
            "QUIT" => "221 bye",
            _ => "250 ok",
        };
        if stream.write_all(format!("{answer}\r\n").as_bytes()).is_err() || command == "QUIT" {
            break;
        }
    }
    Ok(is_whole.then_some(mail))
}

fn http(mut stream: &TcpStream, health: Health) -> io::Result<Option<String>> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;
    let status = match health {
        Health::Up => "200 OK",
        Health::Answering(status) => status,
        _ => "503 Service Unavailable",
    };
    stream.write_all(
        format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    Ok((health == Health::Up).then_some(body))
}
