# The built-in profiles, in the form that `profiles:` takes in a config file.
native:
  request:
    topic: "devices/{device}/rpc/request/{id}"
    body: '{"method":{method},"params":{params}}'
  reply:
    topic: ["devices/{device}/rpc/response/{id}"]
    error: {path: error}
    progress: {topic: "devices/{device}/rpc/progress/{id}"}
  presence: {topic: "devices/{device}/status", online: online, offline: offline}

raw:
  request:
    topic: "devices/{device}/raw/request/{method}/{id}"
    binary: true
  reply:
    topic: ["devices/{device}/raw/response/{id}"]
    binary: true
  presence: {topic: "devices/{device}/status", online: online, offline: offline}
  # A device that subscribes with # also receives the parents of its request topics.
  commandTopics: ['devices/{device}/raw/request(/.*)?']

shelly:
  request:
    topic: "{device}/rpc"
    body: '{"id":{id},"src":"twoway/{device}","method":{method},"params":{params}}'
    nullParams: "{}" # JSON-RPC allows no null here
    ids: number
  reply:
    topic: ["twoway/{device}/rpc"]
    id: id
    result: result
    error: {path: error}
  presence: {topic: "{device}/online", online: "true", offline: "false"}
  commandTopics: ['{device}/command(/.*)?', 'shellies/(.*/)?command(/.*)?']

zigbee2mqtt:
  request:
    topic: "{device}/bridge/request/{method}"
    methodLevels: true
    body: "{params}"
    nullParams: "{}"
    idField: transaction
  reply:
    topic: ["{device}/bridge/response/{method}"]
    id: transaction
    error: {path: status, equals: [error]}
  presence: {topic: "{device}/bridge/state", path: state, online: online, offline: offline}
  owns: ["{device}/bridge"]
  carries: [zigbee2mqtt-device, zigbee2mqtt-request]
  # Any device, endpoint or group, by name or address. The bridge finds its request prefix anywhere in a topic.
  commandTopics: ['{device}/(.*/)?(set|get)(/.*)?', '{device}/(.*/)?bridge/request/.*']
  # Home Assistant discovery. The bridge reads homeassistant/status, and its own retained configs.
  grants:
    publish: [homeassistant/+/+/+/config]
    subscribe: ["homeassistant/#"]

zigbee2mqtt-device:
  request:
    topic: "{device}/{method}"
    methods: [set, get]
    body: "{params}"
    nullParams: "{}"
  reply:
    topic: ["{device}"]
    isState: true
    sameConnection: true # a bridge that starts publishes its cached states
    match:
      # A state with an action reports a button press.
      - {command: '(.*)', except: '.*"action":"[^"].*', as: $1}
      - {command: '(set .*"(state\w*)":"toggle".*)', member: $2, as: $1}
      - command: 'set .*'
        reflectsParams: true
        # The state omits these, or reports another value: the maximum brightness is 254.
        uncheckedParams: '(transition|on_time|off_wait_time|effect|identify|scene_\w+|\w+_(step|move|percent)\w*)=.*|state\w*=(toggle|stop)|brightness\w*=(0|255)'
      - {command: 'get \{"(\w+)".*', member: $1}
  presence: {topic: "{device}/availability", path: state, online: online, offline: offline}
  commandTopics: ['{device}/(.*/)?(set|get)(/.*)?', '{device}/(.*/)?bridge/request/.*']
  nestable: true

zigbee2mqtt-request:
  request:
    topic: "{device}/request/{method}"
    methods: [set, get]
    body: "{params}"
    nullParams: "{}"
    idField: transaction
  reply:
    topic: ["{device}/response/{method}"]
    id: transaction
    error: {path: status, equals: [error]}
  presence: {topic: "{device}/availability", path: state, online: online, offline: offline}
  commandTopics: ['{device}/(.*/)?(set|get)(/.*)?', '{device}/(.*/)?bridge/request/.*']
  nestable: true

tasmota:
  request:
    topic: "cmnd/{device}/{method}"
    text: "{params}"
  reply:
    topic: ["stat/{device}/RESULT", "stat/{device}/STATUS*"]
    error: {path: Command, equals: [Unknown, Error], command: Input}
    quietTime: 100ms
    sameConnection: true # the firmware reports its relays when it has booted
    match:
      # A list has no reply of its own. Its commands reply one by one, 200 ms apart by default.
      - {command: 'Backlog[01]? [; ]*([^;]*[^; ]).*', as: $1, quietTime: 600ms}
      - {command: 'Json \{\s*"(\w+)".*', as: $1, quietTime: 600ms}

      - {command: 'Status0( .*)?', topic: STATUS0}
      - {command: 'Status\d* 0+', topic: STATUS, quietTime: 500ms}
      - {command: 'Status\d* 0*(\d+)', topic: STATUS$1}
      - {command: 'Status\d*( .*)?', topic: STATUS}

      - {command: '(Power\d*) (on|1|true)', except: '.*\bOFF".*', as: $1}
      - {command: '(Power\d*) (off|0|false)', except: '.*\bON".*', as: $1}
      # The replies to light commands and to State also have POWER.
      - {command: '(Power\d*)( .*)?', except: '.*"(Dimmer\d?|Color|Uptime)":.*', as: $1}
      - {command: 'Power0', member: 'POWER\d*', quietTime: 300ms}
      - {command: 'Power1?', member: 'POWER1?'}
      - {command: 'Power(\d+)', member: POWER$1}

      # Commands whose reply is not named after them.
      - {command: 'State( .*)?', topic: RESULT, member: Uptime}
      - {command: 'Template( .*)?', member: 'NAME|Template'}
      - {command: 'TimedPower\d*( .*)?', member: '(Timed)?Power\d*'}
      - {command: 'RuleTimer\d*( .*)?', member: 'T\d+'}
      - {command: '(Power|Voltage|Current|Frequency)Set\d*( .*)?', member: '$1Set(Cal)?\d*'}
      - {command: 'Shutter(Open|Close|Stop[a-z]*|Toggle[a-z]*|Position|Change|Tilt[a-z]*)(\d*)( .*)?', member: 'Shutter[a-z]*($2\d?)?'}

      # The firmware capitalises its member names, so a message without such a name is a script's reply.
      - {command: '([a-z]+)0( .*)?', member: '$1\d*', foreignMember: '(?-i)[A-Z].*'}
      - {command: 'Dimmer ([1-9]\d?|100)', member: 'Dimmer1?', value: $1, foreignMember: '(?-i)[A-Z].*'}
      - {command: '(\S*[^\d\s])(\d+)( .*)?', member: '$1($2)?', foreignMember: '(?-i)[A-Z].*'}
      - {command: '(\S+)( .*)?', member: '$1\d*', foreignMember: '(?-i)[A-Z].*'}
  presence: {topic: "tele/{device}/LWT", online: Online, offline: Offline}
  reserved: [tasmotas] # the group topic, which every Tasmota device obeys
  commandTopics: ['cmnd/.*'] # includes the group topics, which are configurable, and the fallback topic
  # On connecting, the firmware subscribes to its group and fallback topics, and publishes an empty POWER and discovery.
  expectedRefusals: ['cmnd/(tasmotas|[^/]+_fb)/#', 'cmnd/{device}/POWER', 'tasmota/discovery/[^/]+/(config|sensors)']

azure:
  request:
    topic: "$iothub/methods/POST/{method}/?$rid={id}"
    body: "{params}"
    # The SDKs parse the topic as a URL. They would end the name at these characters, decode them or escape them,
    # and then run another method or none.
    forbiddenInMethod: "?%\\ \"'<>^`{|}"
  reply:
    topic: ["$iothub/methods/res/{status}/?$rid={id}"]
