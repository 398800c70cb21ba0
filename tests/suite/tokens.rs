//! Signing in to Apache Kafka with OAUTHBEARER.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use cart_replica::time::Time;
use serde_json::json;

use crate::harness::secrets::assert_cannot_connect;
use crate::harness::stub::Stub;
use crate::harness::{assert_mentions, message};
use crate::support::kafka::{Broker, Topic};
use crate::support::pod::Replica;
use crate::support::{port, postgres, until};

/// `shop:s3cr3t`.
const SIGNED_IN: &str = "Basic c2hvcDpzM2NyM3Q=";
const SASL: &str = "[kafka.properties]\nsecurity.protocol = 'SASL_PLAINTEXT'\n";

/// Unsigned, which Kafka's own validator takes. It does check the scope and the times.
fn token(scope: &str, seconds: f64) -> String {
    let now = Time::system().seconds();
    let claims = json!({"sub": "shop", "scope": scope, "iat": now - 1.0, "exp": now + seconds});
    [json!({"alg": "none"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".")
        .concat()
}

#[test]
fn tokens_come_from_an_endpoint_or_a_program_are_renewed_and_their_failures_are_named() {
    let (plain, secure) = (port(), port());
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
    let settings = [
        format!(
            "listeners=PLAINTEXT://127.0.0.1:{plain},CONTROLLER://127.0.0.1:{},SASL_PLAINTEXT://127.0.0.1:{secure}",
            plain + 1
        ),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
            .to_owned(),
        "sasl.enabled.mechanisms=OAUTHBEARER".to_owned(),
        // A session then ends with its token.
        "connections.max.reauth.ms=3600000".to_owned(),
        format!(
            r#"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config={module} required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="carts";"#
        ),
    ];
    let broker = Broker::start(plain, &settings);
    let topic = Arc::new(Topic::new(&broker.address(), 2));
    topic.publish([message("c1", 1, "w1")]);
    let mut replica = Replica::on(&postgres::shared_url(), Some(topic), "");
    replica.set("KAFKA__BROKERS", &format!("127.0.0.1:{secure}"));

    let issued = Arc::new(AtomicUsize::new(0));
    let counter = issued.clone();
    let endpoint = Stub::serve(None, move |request| {
        let scope = request.body.strip_prefix("grant_type=client_credentials&scope=")?;
        if request.authorization != SIGNED_IN {
            return Some((401, json!({"error": "invalid_client"}).to_string()));
        }
        counter.fetch_add(1, Ordering::SeqCst);
        Some((
            200,
            json!({"access_token": token(scope, 8.0), "expires_in": 8}).to_string(),
        ))
    });
    let oidc = |secret: &str, scope: &str| {
        format!(
            "{SASL}sasl.mechanism = 'OAUTHBEARER'
             [kafka.properties.sasl.oauthbearer]
             method = 'oidc'\nclient.id = 'shop'\nclient.secret = '{secret}'\nscope = '{scope}'
             extensions = 'logicalCluster=lkc-1,identityPoolId=pool-1'\ntoken.endpoint.url = '{}/token'",
            endpoint.url
        )
    };
    assert_cannot_connect(replica.configure(&oidc("s3cr-wrong", "carts")), "invalid_client");
    assert_cannot_connect(replica.configure(&oidc("s3cr3t", "orders")), "insufficient_scope");
    let failing = format!("kafka.token_command = 'echo no credentials >&2; exit 3'\n{SASL}");
    assert_cannot_connect(replica.configure(&failing), "no credentials");

    let pod = replica.configure(&oidc("s3cr3t", "carts")).pod();
    let first = issued.load(Ordering::SeqCst);
    until("the first token has expired", || {
        issued.load(Ordering::SeqCst) >= first + 2
    });
    replica.topic().publish([message("c2", 1, "w1")]);
    assert_eq!(pod.carts_in("w1"), ["c1@1", "c2@1"]);
    // A client that was thrown out would be replaced, and the new one would sign in.
    assert!(
        !pod.process.output().contains("authentication"),
        "{}",
        pod.process.output()
    );
    drop(pod);

    replica.configure(&format!(
        "kafka.token_command = ['echo', '{}']\n{SASL}",
        token("carts", 600.0)
    ));
    replica.topic().publish([message("c3", 1, "w1")]);
    assert_eq!(replica.pod().carts_in("w1").len(), 3);
    assert_eq!(replica.run(&["check", "--sample", "9"]).lines()[3]["active"], 3);
}

#[test]
fn check_refuses_the_ways_of_signing_in_that_serve_refuses() {
    let endpoint = "sasl.oauthbearer.token.endpoint.url = 'http://127.0.0.1:1'";
    let cases = [
        (format!("{SASL}sasl.mechanism = 'OAUTHBEARER'"), "kafka.token_command"),
        (format!("{SASL}sasl.mechanism = 'GSSAPI'"), "GSSAPI"),
        (format!("{SASL}{endpoint}"), "sasl.oauthbearer.client.id"),
        (
            format!("{SASL}sasl.oauthbearer.assertion.file = 'a'"),
            "only client credentials",
        ),
        (format!("kafka.token_command = 'true'\n{SASL}{endpoint}"), "not both"),
        (
            format!("kafka.token_command = 'true'\n{SASL}sasl.mechanism = 'PLAIN'"),
            "OAUTHBEARER",
        ),
        ("kafka.token_command = 'true'".to_owned(), "security.protocol"),
        (
            format!("kafka.token_command = ['s3cr', 7]\n{SASL}"),
            "kafka.token_command",
        ),
        (
            "[kafka.properties]\nsecurity.protocol = 'SSL'\nssl.ca.location = '/no/such.pem'".to_owned(),
            "ssl.ca.location",
        ),
    ];
    let mut replica = Replica::with_kafka(1, "");
    for (settings, words) in cases {
        for command in ["check", "serve"] {
            let refused = replica.configure(&settings).run(&[command]);
            assert!(
                refused.code == 2 && !refused.stderr.contains("s3cr"),
                "{settings}: {refused:?}"
            );
            assert_mentions(&refused.stderr, &[words]);
        }
    }
}
