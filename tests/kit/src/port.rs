//! Loopback ports that stay ours while their server is down.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio::net::TcpSocket;

/// Both these and their cluster bus ports lie below the range that outgoing connections draw from.
const CANDIDATES: Range<u16> = 12_000..22_000;
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// A free TCP port. Holding the UDP port of the same number keeps other fixtures off it, in any process.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> io::Result<Self> {
        (0..1000)
            .find_map(|_| Self::claim(next_candidate()).ok())
            .ok_or_else(|| io::Error::other("found no free port on 127.0.0.1"))
    }

    fn claim(number: u16) -> io::Result<Self> {
        let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        for number in [number, number + CLUSTER_BUS_OFFSET] {
            // The probe must not listen: a child that another thread is starting would inherit it
            // for a moment, and keep the port from its server.
            let probe = TcpSocket::new_v4()?;
            probe.set_reuseaddr(true)?;
            probe.bind((Ipv4Addr::LOCALHOST, number).into())?;
        }
        Ok(Self { number, _claim })
    }
}

/// A number comes up again only after all the others: a client can outlive its server or relay,
/// and its retries must not reach another test's.
fn next_candidate() -> u16 {
    static DRAWN: AtomicUsize = AtomicUsize::new(0);
    static ORDER: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let mut order = Vec::from_iter(CANDIDATES);
        fastrand::shuffle(&mut order);
        order
    });
    ORDER[DRAWN.fetch_add(1, Ordering::Relaxed) % ORDER.len()]
}
