# Runs the stages of a long command, and ends with a table of their times.

stage_rows=()
failed_stages=0
running_stage=''

note_stage() {
  stage_rows+=("$(printf '%6d  %s%s' $((SECONDS - stage_start)) "$running_stage" "$1")")
  running_stage=''
}

# Goes on after a failure, so that one run shows every finding: NAME COMMAND...
stage() {
  local status
  say "$1"
  running_stage=$1 stage_start=$SECONDS
  # Under `if` or `||`, bash would ignore a failure anywhere but in the stage's last command.
  set +e
  (set -e && "${@:2}")
  status=$?
  set -e
  if ((status)); then
    failed_stages=$((failed_stages + 1))
    note_stage ": FAILED"
  else
    note_stage ''
  fi
}

# One that the later stages cannot do without.
required_stage() {
  stage "$@"
  ((failed_stages == 0)) || exit 1
}

report_stages() {
  [[ -z $running_stage ]] || note_stage ": stopped"
  say "Seconds for each stage"
  printf '%s\n' "${stage_rows[@]}" "$(printf '%6d  in all' $SECONDS)" >&2
  ((failed_stages == 0)) || exit 1
}

report_stages_on_exit() { trap report_stages EXIT; }
