// One device on Microsoft's unmodified SDK. Its argument is JSON of the type Options. It prints a line for each event
// that a test waits for, and a test makes it send telemetry or use its twin by calling a method.
import { Agent } from "node:https";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import { promisify } from "node:util";
import common from "azure-iot-common";
import sdk from "azure-iot-device";
import transports from "azure-iot-device-mqtt";

/**
 * @typedef {object} Options
 * @property {string} [connectionString]
 * @property {string} [token] a SAS token, in place of connectionString
 * @property {string} caFile
 * @property {string} [certFile]
 * @property {string} [keyFile]
 * @property {number} [webSocketPort] selects the WebSocket transport
 * @property {number} [renewalSeconds]
 */

/** @type {Options} */
const options = JSON.parse(process.argv[2]);
const TOKEN_LIFETIME_SECONDS = 3600;

/**
 * Returns an agent for port on loopback, since the SDK's WebSocket transport always uses port 443.
 * @param {number} port
 */
function createLoopbackAgent(port) {
  const agent = new Agent();
  agent.createConnection = (settings) => connect({ ...settings, host: "127.0.0.1", port, path: undefined });
  return agent;
}

function buildClientOptions() {
  const { caFile, certFile, keyFile, webSocketPort, renewalSeconds } = options;
  return {
    ca: readFileSync(caFile, "utf8"),
    ...(certFile && { cert: readFileSync(certFile, "utf8"), key: readFileSync(keyFile, "utf8") }),
    ...(webSocketPort && { mqtt: { webSocketAgent: createLoopbackAgent(webSocketPort) } }),
    ...(renewalSeconds && {
      tokenRenewal: {
        tokenValidTimeInSeconds: TOKEN_LIFETIME_SECONDS,
        tokenRenewalMarginInSeconds: TOKEN_LIFETIME_SECONDS - renewalSeconds,
      },
    }),
  };
}

const transport = options.webSocketPort ? transports.MqttWs : transports.Mqtt;
const client = options.token
  ? sdk.Client.fromSharedAccessSignature(options.token, transport)
  : sdk.Client.fromConnectionString(options.connectionString, transport);

/** @type {Record<string, (params: any) => Promise<[status: number, payload?: unknown]>>} */
const methods = {
  echo: async (params) => [200, params],
  respond: async ({ status, payload }) => [status, payload],
  async record({ name, delayMs }) {
    console.log(`executed ${name}`);
    await sleep(delayMs);
    return [200, name];
  },
  async sendTelemetry({ body, properties }) {
    const message = new sdk.Message(body);
    message.contentType = "application/json";
    message.messageId = "m1";
    Object.entries(properties).forEach(([name, value]) => message.properties.add(name, value));
    await client.sendEvent(message);
    return [200];
  },
  async useTwin(patch) {
    const twin = await client.getTwin();
    const initial = JSON.parse(JSON.stringify(twin.properties));
    twin.on("properties.desired", () => {});
    await promisify(twin.properties.reported.update)(patch);
    return [200, initial];
  },
  async receiveMessages() {
    client.on("message", (message) => console.log(`message ${message.data}`));
    return [200];
  },
};

try {
  client.setRetryPolicy(new common.NoRetry());
  await client.setOptions(buildClientOptions());
  await client.open();
} catch (error) {
  console.log(`failed ${error.name}`);
  process.exit(1);
}
for (const [name, run] of Object.entries(methods)) {
  client.onDeviceMethod(name, async (request, response) => {
    const [status, payload = null] = await run(request.payload);
    await response.send(status, payload);
  });
}
client.on("disconnect", () => console.log("disconnected"));
process.on("SIGTERM", () => client.close().finally(() => process.exit(0)));
console.log("opened");
