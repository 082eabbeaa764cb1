# A pod's first process. It travels in the request that makes the pod, so it ends the pod whatever becomes of the client.
# It never exits: RunPod would start it again, and go on billing.
folder=$STALLWATCH_FOLDER
time_to_fetch=900
(umask 077; mkdir -p "$folder")
printf %s $$ >"$folder/watchdog"

has() { [ -e "$folder/$1" ]; }

serve_ssh() {
  PATH=$PATH:/usr/sbin
  until command -v sshd && command -v curl; do
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y openssh-server curl ca-certificates
    sleep 5
  done
  # The host's key outlives a stop on the volume, whose permissions sshd may not accept.
  private=$(mktemp -d)
  has host-key || { ssh-keygen -q -t ed25519 -N '' -f "$private/key" && cp "$private/key" "$folder/host-key"; }
  install -m 600 "$folder/host-key" "$private/key"
  printf '%s\n' "$PUBLIC_KEY" >"$private/authorized"
  mkdir -p /run/sshd
  while :; do
    "$(command -v sshd)" -D -e -f /dev/null -h "$private/key" -o "AuthorizedKeysFile=$private/authorized" \
      -o StrictModes=no -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no -o PidFile=none \
      -o 'Subsystem=sftp internal-sftp'
    sleep 1
  done
}

# Prints the answer's status. The key goes through a pipe, to stay off the command line.
call() {
  printf 'header = "Authorization: Bearer %s"\n' "$RUNPOD_API_KEY" |
    curl --silent --config - --max-time 5 --output /dev/null --write-out '%{http_code}' --user-agent stallwatch-watchdog \
      --request "$1" ${3:+--header 'Content-Type: application/json' --data "{\"action\": \"$3\"}"} \
      "$STALLWATCH_API/pods/$RUNPOD_POD_ID$2"
}

# Only being killed shows that a request has worked, so each is made again until it is refused or has had three turns.
insist() {
  for _ in 1 2 3; do
    case $(call "$@") in 401 | 403 | 409) return ;; esac
    sleep 1
  done
}

delete_pod() {
  echo "stallwatch: deleting this pod: $1"
  while :; do
    insist DELETE ''
    insist POST /action terminate
    insist POST /action stop
    sleep 1
  done
}

leave_unfetched() {
  [ "$STALLWATCH_VOLUME" != 0 ] || delete_pod "$1"
  echo "stallwatch: stopping this pod, whose volume holds results and goes on costing: $1"
  : >"$folder/parked"
  sync -f "$folder"
  until has fetched; do
    insist POST /action stop
    sleep 1
  done
}

serve_ssh &
# No job outlives its container.
! has launched || has ended || : >"$folder/ended"
woken_until=0
if has parked; then
  woken_until=$(($(date +%s) + time_to_fetch))
  rm "$folder/parked"
fi

while :; do
  now=$(date +%s)
  deadline=$(cat "$folder/deadline" 2>/dev/null)
  ((deadline > 0 && deadline < STALLWATCH_DEADLINE)) || deadline=$STALLWATCH_DEADLINE
  since_end=-1
  ! has ended || since_end=$((now - $(stat -c %Y "$folder/ended" "$folder/fetching" 2>/dev/null | sort -n | tail -n 1)))
  if has fetched; then
    delete_pod "its results have been fetched"
  elif ! has started; then
    ((since_end < 60 && since_end < STALLWATCH_GRACE)) || delete_pod "its set-up failed"
    ((now < STALLWATCH_START_BY && now < deadline)) || delete_pod "no job started in time"
  elif ((now >= woken_until)) && { ! has kept || has stop; }; then
    if ((since_end > STALLWATCH_GRACE)); then
      leave_unfetched "the grace for fetching has passed"
    elif ((now >= deadline)) && ! has kept; then
      leave_unfetched "it reached its deadline"
    fi
  fi
  sleep 1
done
