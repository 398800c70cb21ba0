//! The followers and the mirror of a rig.

use cart_replica::mirror::Mirror;
use cart_replica::time::Time;

use crate::support::eventually;
use crate::support::pod::{Pod, Replica};
use crate::support::proxy::Proxy;

/// Returns once the mirror has all that was acknowledged before this call.
#[track_caller]
pub fn catch_up(mirror: &Mirror) {
    let now = Time::system();
    eventually(|| match mirror.cart("none") {
        Ok(answer) if answer.as_of > now => Ok(()),
        other => Err(other),
    });
}

/// One with a list of the pods, one behind a balancer, and one of those two.
pub struct Followers {
    pub running: Vec<Pod>,
    pub settings: Vec<Replica>,
    pub balancer: Proxy,
}

impl Followers {
    /// The mirror follows a pod or any of them.
    pub fn of(pods: &[Pod]) -> (Self, Mirror) {
        let balancer = Proxy::to(pods[0].port);
        let mut settings = vec![
            Replica::following(pods.iter().map(|pod| pod.port), ""),
            Replica::following([balancer.port], ""),
        ];
        let mut running: Vec<Pod> = settings.iter().map(Replica::pod).collect();
        settings.push(Replica::following(running.iter().map(|follower| follower.port), ""));
        running.push(settings[2].pod());
        let urls = running.iter().chain(&pods[..1]).map(|upstream| upstream.url(""));
        let mirror = Mirror::following(urls).start().unwrap();
        (
            Self {
                running,
                settings,
                balancer,
            },
            mirror,
        )
    }
}
