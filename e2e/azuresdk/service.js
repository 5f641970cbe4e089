// Invokes direct methods concurrently with Microsoft's unmodified service SDK, and prints a line for each result. Its
// argument is a JSON array of the type Call. NODE_EXTRA_CA_CERTS names the CA.
import { Agent } from "node:https";
import { connect } from "node:tls";
import sdk from "azure-iothub";

/**
 * @typedef {object} Call
 * @property {string} name starts the line of the result
 * @property {string} credential a connection string or a SAS token
 * @property {number[]} ports of the first request and of the SDK's retries; the last one serves all further retries
 * @property {string} deviceId
 * @property {object} params the SDK's DeviceMethodParams
 */

/** @param {Call} call */
async function invokeMethod({ name, credential, ports, deviceId, params }) {
  const client = credential.startsWith("HostName=")
    ? sdk.Client.fromConnectionString(credential)
    : sdk.Client.fromSharedAccessSignature(credential);
  // The SDK always uses port 443. This agent keeps no connection open, so it also counts the requests.
  let requestCount = 0;
  const agent = new Agent();
  agent.createConnection = (settings) => {
    const port = ports[Math.min(requestCount, ports.length - 1)];
    requestCount++;
    return connect({ ...settings, host: "127.0.0.1", port, path: undefined });
  };
  client._restApiClient.setOptions({ http: { agent } });

  const outcome = await client.invokeDeviceMethod(deviceId, params).then(
    ({ result }) => ({ result }),
    (error) => ({ error: error.name, message: error.message, body: error.responseBody }),
  );
  console.log(`${name}: ${JSON.stringify({ ...outcome, requestCount })}`);
}

await Promise.all(JSON.parse(process.argv[2]).map(invokeMethod));
