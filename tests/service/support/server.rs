//! A running `unseen serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::*;

/// Killed when dropped.
pub struct Server {
    command: Command,
    process: Child,
    log: Arc<Mutex<String>>,
    log_reader: Option<JoinHandle<()>>,
    pub address: String,
    pub metrics_address: String,
    _data: Option<Scratch>,
}

impl Server {
    /// On a data directory of its own.
    pub fn fresh(flags: &[&str]) -> Self {
        let data = Scratch::new();
        let mut server = Self::on(&data.path("data"), flags);
        server._data = Some(data);
        server
    }

    pub fn on(data_dir: &str, flags: &[&str]) -> Self {
        Self::with(&[&["--data-dir", data_dir], flags].concat())
    }

    pub fn with(flags: &[&str]) -> Self {
        let mut command = unseen();
        command.arg("serve").args(flags);
        Self::start(command).unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// With the tests' namespaces, on a shared store.
    pub fn replica(url: &str, flags: &[&str]) -> Self {
        Self::with(&[&["--store", url, "--config", CONFIG], flags].concat())
    }

    /// Gives the log if the server exits instead of serving.
    pub fn start(mut command: Command) -> Result<Self, String> {
        command.env("UNSEEN_LOG_FORMAT", "json").env("UNSEEN_METRICS_LISTEN", "127.0.0.1:0");
        if !command.get_envs().any(|(name, value)| name == "UNSEEN_LISTEN" && value.is_some()) {
            command.env("UNSEEN_LISTEN", "127.0.0.1:0");
        }
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let log = Arc::new(Mutex::new(String::new()));
        let mut address_in = |message: &str| {
            let mut lines = lines.by_ref().inspect(|line| *log.lock().unwrap() += &format!("{line}\n"));
            let line: serde_json::Value =
                serde_json::from_str(&lines.find(|line| line.contains(message))?).unwrap();
            Some(line["address"].as_str()?.to_owned())
        };
        let (Some(metrics_address), Some(address)) =
            (address_in("serving metrics"), address_in("serving gRPC"))
        else {
            assert!(!process.wait().unwrap().success());
            return Err(log.lock().unwrap().clone());
        };
        let rest = log.clone();
        let log_reader =
            std::thread::spawn(move || lines.for_each(|line| *rest.lock().unwrap() += &format!("{line}\n")));
        Ok(Self {
            command,
            process,
            log,
            log_reader: Some(log_reader),
            address,
            metrics_address,
            _data: None,
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A connection of its own.
    pub fn channel(&self) -> Channel {
        Endpoint::from_shared(self.url()).unwrap().connect_lazy()
    }

    /// One that takes only 64 KiB of a reply ahead of its reader.
    pub fn narrow_channel(&self) -> Channel {
        Endpoint::from_shared(self.url()).unwrap().initial_stream_window_size(1 << 16).connect_lazy()
    }

    pub fn client(&self) -> Client {
        Client::new(self.channel())
    }

    pub fn admin(&self) -> admin_client::AdminClient<Channel> {
        admin_client::AdminClient::new(self.channel())
    }

    pub async fn is_healthy(&self) -> bool {
        self.is_serving("").await
    }

    pub async fn is_serving(&self, service: &str) -> bool {
        let reply =
            HealthClient::new(self.channel()).check(HealthCheckRequest { service: service.into() }).await;
        reply.unwrap().get_ref().status() == ServingStatus::Serving
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The status and the body of a page on the metrics port.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut socket = std::net::TcpStream::connect(&self.metrics_address).unwrap();
        write!(socket, "GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics").1
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || self.log().contains(text)).await;
    }

    /// The value of `unseen_` + `series`.
    pub fn metric(&self, series: &str) -> f64 {
        let (text, prefix) = (self.metrics(), format!("unseen_{series} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        self.wait();
    }

    pub fn wait(&mut self) -> ExitStatus {
        let status = self.process.wait().unwrap();
        self.log_reader.take().map(JoinHandle::join);
        status
    }

    pub fn stop(&mut self) {
        signal(self.pid(), "TERM");
        assert!(self.wait().success(), "{}", self.log());
    }

    /// `kill -9`, then the same command on the same port.
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.restart();
    }

    /// For a server that has ended.
    pub fn restart(&mut self) {
        let mut command = std::mem::replace(&mut self.command, unseen());
        command.env("UNSEEN_LISTEN", &self.address);
        let data = self._data.take();
        *self = Self::start(command).unwrap_or_else(|log| panic!("the server did not restart:\n{log}"));
        self._data = data;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
