package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/base/suggest"
)

const (
	variablePrefix = "GATEWAY_"
	apiKeyVariable = variablePrefix + "API_KEY"
)

// cliVariables are read by the flag parser, and are not settings.
var cliVariables = []string{
	variablePrefix + "CONFIG", variablePrefix + "URL", variablePrefix + "CA", variablePrefix + "CLIENT_CERT",
	variablePrefix + "CLIENT_KEY",
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// formatVariableName converts limits.deviceQueue to GATEWAY_LIMITS_DEVICE_QUEUE.
func formatVariableName(name string) string {
	snakeCase := strings.ReplaceAll(wordStart.ReplaceAllString(name, "${1}_$2"), ".", "_")
	return variablePrefix + strings.ToUpper(snakeCase)
}

// loadEnvironment rejects an unknown variable within two edits of a valid name. Other unknown variables only produce
// warnings, because Kubernetes sets GATEWAY_PORT and similar ones for a service named gateway.
func (l *loader) loadEnvironment(environment []string) (warnings []string, err error) {
	settings := map[string]string{}
	for _, name := range slices.AppendSeq(slices.Clone(l.fields.Names()), maps.Keys(aliases)) {
		settings[formatVariableName(name)] = name
	}
	valid := slices.Concat(slices.Sorted(maps.Keys(settings)), cliVariables,
		[]string{apiKeyVariable, secretbox.KeyVariable})
	for _, entry := range slices.Sorted(slices.Values(environment)) {
		variable, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(variable, variablePrefix) || value == "" || slices.Contains(cliVariables, variable) {
			continue
		}
		switch {
		case settings[variable] != "":
			err = l.set(variable, settings[variable], value)
		case variable == apiKeyVariable || variable == secretbox.KeyVariable:
			err = l.setSecret(variable, value)
		case isMisspelled(variable, valid):
			err = suggest.NewUnknownNameError("variable", variable, valid)
		default:
			warnings = append(warnings, suggest.NewUnknownNameError("variable", variable, valid).Error())
		}
		if err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

func isMisspelled(variable string, valid []string) bool {
	_, editCount := suggest.FindNearest(variable, valid)
	return editCount <= 2
}

// setSecret sets the admin key or the secret key, which only the environment may hold.
func (l *loader) setSecret(variable, value string) (err error) {
	if variable == apiKeyVariable {
		l.APIKey, err = parseAdminKey(value)
	} else {
		l.SecretKey, err = secretbox.ParseKey(value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	return nil
}
