//! `deploy kubernetes`, against a real API server. No pod runs.

use agent_testkit::{Server, installed};
use serde_json::json;

use super::*;

const TOKEN: &str = "for-tests-only";

fn cluster(project: &Project) -> [Server; 2] {
    let command = |program: &str, args: String| {
        let mut command = project.command(installed(&format!("{program}/bin/{program}")));
        command.current_dir(&project.home).args(args.split_whitespace());
        command
    };
    let store = Server::start(|port| {
        let own =
            format!("--listen-client-urls=http://127.0.0.1:{port} --advertise-client-urls=http://127.0.0.1:{port}");
        command("etcd", own + " --data-dir=etcd --listen-peer-urls=http://127.0.0.1:0")
    });
    project.write("../home/tokens.csv", format!("{TOKEN},admin,1,system:masters"));
    run(project.command("openssl").args(["genrsa", "-out", "../home/key", "2048"])).exits(0);
    let api = Server::start(|port| {
        let rest = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
                    --token-auth-file=tokens.csv --service-account-issuer=local --service-account-key-file=key \
                    --service-account-signing-key-file=key --disable-admission-plugins=ServiceAccount";
        command("kube-apiserver", format!("--etcd-servers=http://127.0.0.1:{} --secure-port={port} {rest}", store.port))
    });
    [api, store]
}

#[test]
fn the_manifests_and_their_pods_are_admitted_under_the_restricted_level_and_a_pods_command_delivers() {
    let yard = Yard::new(&numbered(1));
    let (desk, servers) = (yard.desk(), cluster(&yard.project));
    let kubectl = |args: &str| {
        let mut command = yard.project.command(installed("kubectl/bin/kubectl"));
        command.args([&format!("--server=https://127.0.0.1:{}", servers[0].port), &format!("--token={TOKEN}")]);
        run(command.arg("--certificate-authority=../home/apiserver.crt").args(args.split(' ')))
    };
    wait_until(|| kubectl("get --raw /readyz").code == Some(0));
    desk.configure("{llm_api_key: a-key-of-the-users, max_rounds: 2}");
    let mut container = Value::Null;
    for (kind, place, flags) in [
        ("deployment", "/spec/template", &["--replicas=3", "--reach=10.1.0.0/16"][..]),
        ("cronjob", "/spec/jobTemplate/spec/template", &["--cron=0 * * * *", "--land=verified", "--force"]),
    ] {
        desk.agent(&[&["deploy", "kubernetes", "--out=../k.yaml"], flags].concat()).exits(0).says("GIT_AGENT_REPO");
        assert!(!yard.project.read("../k.yaml").contains("a-key-of-the-users"));
        kubectl("apply --warnings-as-errors --validate=strict -f ../k.yaml").exits(0).says("networkpolicy");
        let mut spec =
            kubectl(&format!("-n git-agent get {kind} git-agent -o json")).json().pointer(place).unwrap()["spec"]
                .clone();
        let admit = |spec: &Value| {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": kind}, "spec": spec});
            yard.project.write("../pod.json", pod.to_string());
            kubectl("-n git-agent create --dry-run=server -f ../pod.json")
        };
        admit(&spec).exits(0);
        container = spec["containers"][0].clone();
        spec["securityContext"] = json!({});
        admit(&spec).exits(1).says("restricted");
    }
    desk.agent(&["deploy", "kubernetes", "--out=../k.yaml"]).exits(2).says("--force");

    let word =
        |it: &Value| it.as_str().unwrap().replace("$(GIT_AGENT_REPO)", &yard.remote).replace("0.0.0.0:9464", "0");
    let mut pod = yard.project.command(BINARY);
    pod.current_dir(&yard.project.home).args(container["args"].as_array().unwrap().iter().map(word));
    run(pod.env("GIT_AGENT_SETTINGS", word(&container["env"][0]["value"]))).exits(0).says(r#""outcome":"verified""#);
    assert_eq!(desk.statuses(), ["done"]);
}
