# A pod's first process. It is sent in the create request, so it ends the pod whatever happens to the client.
# It never exits, because RunPod would restart it and keep billing.
folder=$STALLWATCH_FOLDER
time_to_fetch=900
(umask 077; mkdir -p "$folder")
printf %s $$ >"$folder/watchdog"

has() { [ -e "$folder/$1" ]; }
read_clock() { printf -v now '%(%s)T' -1; }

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

# Prints the answer's status: request METHOD URL [JSON]. The key goes through a pipe, to stay off the command line.
request() {
  printf 'header = "Authorization: Bearer %s"\n' "$RUNPOD_API_KEY" |
    curl --silent --config - --max-time 5 --output /dev/null --write-out '%{http_code}' --user-agent stallwatch-watchdog \
      --request "$1" ${3:+--header 'Content-Type: application/json' --data "$3"} "$2"
}

# A pod's own key may be refused by any one of RunPod's interfaces, so these two ask each in turn. Only being killed
# shows that a request has worked.
ask_to_delete() {
  request DELETE "$STALLWATCH_API/pods/$RUNPOD_POD_ID"
  request POST "$STALLWATCH_API/pods/$RUNPOD_POD_ID/action" '{"action": "terminate"}'
  request POST "${STALLWATCH_API%/*}/graphql" '{"query": "mutation { podTerminate(input: {podId: \"'"$RUNPOD_POD_ID"'\"}) }"}'
  timeout 10 runpodctl pod delete "$RUNPOD_POD_ID"
} >/dev/null 2>&1

ask_to_stop() {
  stop_status=$(request POST "$STALLWATCH_API/pods/$RUNPOD_POD_ID/action" '{"action": "stop"}')
  request POST "${STALLWATCH_API%/*}/graphql" '{"query": "mutation { podStop(input: {podId: \"'"$RUNPOD_POD_ID"'\"}) { id } }"}'
  timeout 10 runpodctl pod stop "$RUNPOD_POD_ID"
} >/dev/null 2>&1

delete_pod() {
  echo "stallwatch: deleting this pod: $1"
  for ((turn = 1; ; turn++)); do
    ask_to_delete
    sleep 1
    ((turn < 2)) || ask_to_stop
  done
}

# Copies what the job wrote on the container's disk, which a stop wipes, onto the volume. It ends at the time given, or
# after the moment that it needs to list those files.
save_until() {
  [ "$STALLWATCH_VOLUME" != 0 ] && has started || return 0
  read_clock
  timeout --signal=KILL $(($1 > now + 2 ? $1 - now : 2)) "$folder/tool/bin/stallwatch" agent --save "$folder"
}

# Returns without stopping the pod if that would lose files and the deadline allows more time. A kept pod has none.
leave_unfetched() {
  [ "$STALLWATCH_VOLUME" != 0 ] || delete_pod "$1"
  if has kept; then deadline=$((now + STALLWATCH_GRACE)); fi
  if ! save_until "$deadline" && read_clock && { has kept || ((now < deadline)); }; then
    save_again_at=$((now + time_to_fetch))
    return
  fi
  echo "stallwatch: stopping this pod, whose volume holds results and goes on costing: $1"
  : >"$folder/parked"
  sync -f "$folder"
  refusals=0
  until has fetched; do
    ask_to_stop
    sleep 1
    read_clock
    # The cost limit overrides the results, but only if stopping is forbidden, and not during a RunPod outage.
    if [[ $stop_status == 40[13] ]] && ((now >= deadline)); then ((++refusals < 10)) || ask_to_delete; else refusals=0; fi
  done
}

serve_ssh &
woken_until=0 save_again_at=0 has_saved_early=0
read_clock
if has launched; then
  # No job outlives its container, and nothing that it wrote on the container's disk does.
  has ended || : >"$folder/ended"
  : >"$folder/restarted"
  # Whoever starts a stopped pod wants its results. An unrequested restart keeps the original deadline.
  woken_until=$((now + time_to_fetch))
  has parked || ((now >= STALLWATCH_DEADLINE || woken_until < STALLWATCH_DEADLINE)) || woken_until=$STALLWATCH_DEADLINE
  rm -f "$folder/parked"
else
  # List where to look for the job's files. Outside a container, most files on the disk belong to others.
  if (($$ != 1 && PPID != 1)) && [ /proc/1/root -ef / ]; then printf '%s\n' "$HOME" "$TMPDIR"; else echo /; fi >"$folder/disks"
  [ "$STALLWATCH_VOLUME" = 0 ] || head -c 262144 /dev/zero >"$folder/saved.reserve"
fi
# A stop by anyone else may be announced a few seconds ahead.
trap 'read_clock; save_until $((now + 8))' TERM

while :; do
  read_clock
  deadline=$(cat "$folder/deadline" 2>/dev/null)
  ((deadline > 0 && deadline < STALLWATCH_DEADLINE)) || deadline=$STALLWATCH_DEADLINE
  since_end=-1
  ! has ended || since_end=$((now - $(stat -c %Y "$folder"/{ended,fetching,stop} 2>/dev/null | sort -n | tail -n 1)))
  if has fetched; then
    # A network volume outlives the pod.
    rm -rf "$folder/saved.files"
    delete_pod "its results have been fetched"
  elif ! has started; then
    ((since_end < 60 && since_end < STALLWATCH_GRACE)) || delete_pod "its set-up failed"
    ((now < STALLWATCH_START_BY && now < deadline)) || delete_pod "no job started in time"
  elif ((now >= woken_until)) && { ! has kept || has stop; }; then
    if ((now >= deadline)) && ! has kept; then
      leave_unfetched "it reached its deadline"
    elif ((since_end > STALLWATCH_GRACE && now >= save_again_at)); then
      leave_unfetched "the grace for fetching has passed"
    elif ((now >= deadline - STALLWATCH_GRACE / 2 && !has_saved_early)) && ! has kept; then
      has_saved_early=1
      save_until "$deadline"
    fi
  fi
  sleep 1
done
