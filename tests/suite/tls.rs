//! Postgres over TLS, and Kafka with SASL/SCRAM over TLS, with certificates made for the test.

use std::process::Command;
use std::sync::Arc;

use crate::harness::secrets::{SecretFile, assert_cannot_connect, certificates};
use crate::harness::{cart, message};
use crate::support::kafka::{Broker, Topic};
use crate::support::pod::{Finished, Replica};
use crate::support::postgres::{self, Sql};
use crate::support::{port, until};

const PASSWORD: &str = "s3cr:et/w@rd";

#[test]
fn postgres_urls_mean_what_they_mean_in_libpq_for_a_role_that_owns_only_its_schema() {
    let (certificates, server) = (
        certificates(),
        cart_replica::demo::PrivatePostgres::create(port()).unwrap(),
    );
    let (data, owner) = (
        server.folder().join("data"),
        std::os::unix::fs::MetadataExt::uid(&server.folder().metadata().unwrap()),
    );
    for (from, to) in [("server.pem", "server.crt"), ("server.key", "server.key")] {
        std::fs::copy(certificates.path().join(from), data.join(to)).unwrap();
        std::os::unix::fs::chown(data.join(to), Some(owner), None).unwrap();
    }
    std::fs::write(
        data.join("pg_hba.conf"),
        "host all postgres all scram-sha-256\nhostssl all shop all scram-sha-256\n",
    )
    .unwrap();
    postgres::configure(&server, "ssl = on");
    server.start().unwrap();
    let mut replica = Replica::on(&server.url(), None, "log.level = 'debug'");
    let admin = Sql::connect(&server.url());
    admin.run(&format!(
        "CREATE ROLE shop LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA {} AUTHORIZATION shop",
        replica.schema
    ));

    let url = |host: &str, query: &str| {
        let query = query.replace("DIR", certificates.path().to_str().unwrap());
        format!(
            "postgresql://shop:s3cr%3Aet%2Fw%40rd@{host}:{}/postgres?{query}",
            server.port
        )
    };
    let cases = [
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=DIR/ca.pem&channel_binding=require",
            None,
        ),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/ca.pem", None),
        ("127.0.0.1", "sslmode=require", None),
        ("127.0.0.1", "sslmode=allow", None),
        ("127.0.0.1", "", None),
        (
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=DIR/ca.pem",
            Some("mismatch"),
        ),
        (
            "localhost",
            "sslmode=verify-ca&sslrootcert=DIR/other.pem",
            Some("certificate verify failed"),
        ),
        (
            "localhost",
            "sslmode=require&sslrootcert=DIR/other.pem",
            Some("certificate verify failed"),
        ),
        ("localhost", "sslmode=disable", Some("no encryption")),
    ];
    for (version, (host, query, cause)) in (1..).zip(cases) {
        let libpq = Finished::of(
            Command::new("psql").args(["--no-psqlrc", &url(host, query), "--command", "SELECT"]),
            b"",
        );
        assert_eq!(libpq.code == 0, cause.is_none(), "{query}: {libpq:?}");
        replica.set("POSTGRES__URL", &url(host, query));
        if let Some(cause) = cause {
            assert_cannot_connect(&replica, cause);
        } else {
            let pod = replica.pod();
            pod.post(cart("c1", version, "w1"));
            assert_eq!(pod.carts_in("w1"), [format!("c1@{version}")]);
            assert!(!pod.process.output().contains("WARN"), "{}", pod.process.output());
        }
    }
    assert_cannot_connect(
        replica.set("POSTGRES__URL", &url("localhost", "sslrootcert=system")),
        "certificate verify failed",
    );
    assert_cannot_connect(
        replica.set("POSTGRES__URL", &url("localhost", "").replace("rd@", "ng@")),
        "password authentication failed",
    );
    for query in ["sslmode=verify-full", "sslmode=verify-ca&sslrootcert=DIR/none.pem"] {
        let refused = replica.set("POSTGRES__URL", &url("localhost", query)).run(&["serve"]);
        assert!(
            refused.code == 2 && refused.stderr.contains("sslrootcert"),
            "{refused:?}"
        );
    }
}

#[test]
fn kafka_is_read_with_scram_over_tls_and_a_wrong_password_or_certificate_is_named() {
    let (certificates, plain, secure) = (certificates(), port(), port());
    let folder = certificates.path().display();
    let settings = [
        format!("listeners=PLAINTEXT://127.0.0.1:{plain},CONTROLLER://127.0.0.1:{},SASL_SSL://localhost:{secure}", plain + 1),
        format!("ssl.keystore.location={folder}/keystore.pem"),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL".to_owned(),
        "ssl.keystore.type=PEM".to_owned(),
        "sasl.enabled.mechanisms=SCRAM-SHA-512".to_owned(),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;".to_owned(),
        "--add-scram".to_owned(),
        format!("SCRAM-SHA-512=[name=shop,password={PASSWORD}]"),
    ];
    let broker = Broker::start(plain, &settings);
    let topic = Arc::new(Topic::new(&broker.address(), 2));
    topic.publish([message("c1", 1, "w1")]);

    let settings = "log.level = 'debug'\n[kafka.properties]\nsecurity.protocol = 'SASL_SSL'\nsasl.mechanism = 'SCRAM-SHA-512'\nsasl.username = 'shop'";
    let mut replica = Replica::on(
        &postgres::shared_url(),
        Some(topic),
        &settings.replace("'debug'", "'info'"),
    );
    replica
        .set("KAFKA__BROKERS", &format!("localhost:{secure}"))
        .set("KAFKA__PROPERTIES__SASL_PASSWORD", PASSWORD);
    assert_cannot_connect(
        replica.set("KAFKA__PROPERTIES__SSL_CA_LOCATION", &format!("{folder}/other.pem")),
        "certificate verify failed",
    );
    replica.set("KAFKA__PROPERTIES__SSL_CA_LOCATION", &format!("{folder}/ca.pem"));
    assert_cannot_connect(
        replica.set("KAFKA__PROPERTIES__SASL_PASSWORD", "s3cr-wrong"),
        "invalid credentials",
    );

    let pod = replica
        .configure(settings)
        .set("KAFKA__PROPERTIES__SASL_PASSWORD", PASSWORD)
        .pod();
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    assert!(!pod.process.output().contains("s3cr"));
    drop(pod);

    let password = SecretFile::holding("s3cr-wrong");
    let pod = replica
        .unset("KAFKA__PROPERTIES__SASL_PASSWORD")
        .set("KAFKA__PROPERTIES__SASL_PASSWORD_FILE", password.path())
        .launch();
    until("it is refused", || pod.process.output().contains("invalid credentials"));
    password.replace(&format!("{PASSWORD}\n"));
    replica.topic().publish([message("c1", 2, "w1")]);
    assert_eq!(pod.carts_in("w1"), ["c1@2"]);
    assert!(!pod.process.output().contains("s3cr"));
}
