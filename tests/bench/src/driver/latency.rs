//! A proxy that delays every reply. It runs on threads because tokio's timers, and so the test
//! kit's relay, would turn one millisecond into two.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Gives the URL at which the loopback server on `port` seems to be `delay` away.
pub(super) fn distant(port: u16, delay: Duration) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("redis://{}", listener.local_addr()?);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Err(error) = connect(client, port, delay) {
                eprintln!("the latency proxy dropped a connection: {error}");
            }
        }
    });
    Ok(url)
}

fn connect(client: TcpStream, port: u16, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from_client, &mut to_server);
        to_server.shutdown(Shutdown::Both)
    });

    let (mut from_server, mut to_client) = (server, client);
    let (in_transit, arrivals) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = from_server.read(&mut buffer) {
            let _ = in_transit.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        arrivals.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to_client.write_all(&bytes)
        })
    });
    Ok(())
}
