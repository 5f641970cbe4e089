package azure

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/mqttbridge/broker"
)

const (
	getTwinPath            = twinPrefix + "/GET/"
	reportedPropertiesPath = twinPrefix + "/PATCH/properties/reported/"

	// emptyTwin is never an empty payload, for which the Node.js SDK throws an uncaught exception.
	emptyTwin = `{"desired":{"$version":1},"reported":{"$version":1}}`
)

var errNotTwinRequest = broker.NewReasonError(packets.ErrTopicNameInvalid,
	"a twin request must be on %s?$rid={id} or %s?$rid={id}", getTwinPath, reportedPropertiesPath)

// parseTwinTopic splits topicName at its query. requestID is the value of $rid as sent, or "".
func parseTwinTopic(topicName string) (path, requestID string) {
	path, query, _ := strings.Cut(topicName, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if requestID, found := strings.CutPrefix(parameter, "$rid="); found {
			return path, requestID
		}
	}
	return path, ""
}

func formatTwinResponseTopic(status int, requestID string) string {
	return fmt.Sprintf("%s/res/%d/?$rid=%s", twinPrefix, status, requestID)
}

// handleTwinRequest responds without a subscription, which the Node.js SDK does not repeat after a lost connection.
func handleTwinRequest(conn broker.Connection, m *broker.Message) *broker.ReasonError {
	switch path, requestID := parseTwinTopic(m.Topic); {
	case requestID != "" && path == getTwinPath:
		conn.SendMessage(formatTwinResponseTopic(http.StatusOK, requestID), []byte(emptyTwin))
		return nil
	case requestID != "" && path == reportedPropertiesPath:
		return republishReportedProperties(conn, m, requestID)
	}
	return errNotTwinRequest
}

// republishReportedProperties puts a rejection into the response's payload, because the SDK ignores the status.
func republishReportedProperties(conn broker.Connection, m *broker.Message, requestID string) *broker.ReasonError {
	rejection := conn.RepublishAsReport("attributes", m)
	if rejection == nil {
		conn.SendMessage(formatTwinResponseTopic(http.StatusNoContent, requestID)+"&$version=2", nil)
		return nil
	}
	const body = `{"errorCode":400004,"message":"the properties were rejected; the device's diagnosis has the cause"}`
	conn.SendMessage(formatTwinResponseTopic(http.StatusBadRequest, requestID), []byte(body))
	return rejection
}
