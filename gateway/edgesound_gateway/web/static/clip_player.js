// Plays decoded clips over their spectrograms. No native player takes the keyboard's focus.
import { buildEventPath, createElement } from "./detection_view.js";

const TIMEOUT_MS = 30000;
const CACHED_CLIP_COUNT = 8;
const SPECTROGRAM_MAX_S = 90;
const TICK_STEPS_S = [0.5, 1, 2, 5, 10, 20, 30];
const MIN_TICK_SPACING_PX = 48;
const [plot, imageSlot, scoredWindow, playhead, timeAxis, playButton, gainInput, gainText] =
  ["plot", "image", "window", "playhead", "time-axis", "play", "gain", "gain-text"].map((id) => document.getElementById(id));
const clips = new Map(); // promises by event number, the most recently used last
let context, gainNode, source, currentClip;
let positionS = 0;
let startTimeS = 0; // the context's time at position 0

const getWidthS = () => Math.min(currentClip.buffer.duration, SPECTROGRAM_MAX_S);
const formatOffset = (timeS) => `${100 * Math.min(1, Math.max(0, timeS / getWidthS()))}%`;

async function downloadClip(detection) {
  const url = location.origin + buildEventPath(detection);
  const image = createElement("img", { src: `${url}/spectrogram.png`, alt: "Spectrogram, from 0 to 12 kHz" });
  const response = await fetch(`${url}/clip.flac`, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw Object.assign(new Error(`HTTP ${response.status}`), { status: response.status });
  const buffer = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(await response.arrayBuffer());
  await image.decode();
  return { buffer, image };
}

export function loadClip(detection) {
  const clip = clips.get(detection.number) ?? downloadClip(detection);
  clip.catch(() => clips.delete(detection.number));
  clips.delete(detection.number);
  clips.set(detection.number, clip);
  if (clips.size > CACHED_CLIP_COUNT) clips.delete(clips.keys().next().value);
  return clip;
}

// `clip` is a result of `loadClip`, or null to clear the player.
export function showClip(clip, windowS) {
  stopPlayback();
  [currentClip, positionS] = [clip, 0];
  scoredWindow.hidden = playhead.hidden = playButton.disabled = !clip;
  imageSlot.replaceChildren(...(clip ? [clip.image] : []));
  timeAxis.replaceChildren();
  if (!clip) return;
  scoredWindow.style.left = formatOffset(windowS[0]);
  scoredWindow.style.right = formatOffset(getWidthS() - windowS[1]);
  playhead.style.left = "0%";
  const minStepS = (getWidthS() * MIN_TICK_SPACING_PX) / plot.clientWidth;
  const stepS = TICK_STEPS_S.find((candidate) => candidate >= minStepS) ?? TICK_STEPS_S.at(-1);
  for (let timeS = 0; timeS < getWidthS() - 0.8 * minStepS; timeS += stepS) {
    timeAxis.appendChild(createElement("span", { textContent: `${timeS} s` })).style.left = formatOffset(timeS);
  }
}

function movePlayhead(animatedSource) {
  if (source !== animatedSource) return;
  playhead.style.left = formatOffset(context.currentTime - startTimeS);
  requestAnimationFrame(() => movePlayhead(animatedSource));
}

export function startPlayback() {
  if (!currentClip || source) return;
  if (!context) {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // Otherwise iOS's silent switch mutes it.
    context = new AudioContext();
    gainNode = new GainNode(context);
    gainNode.connect(context.destination);
    changeGain(0);
  }
  context.resume();
  source = new AudioBufferSourceNode(context, { buffer: currentClip.buffer });
  source.connect(gainNode);
  source.onended = () => {
    stopPlayback();
    positionS = 0;
  };
  source.start(0, positionS);
  startTimeS = context.currentTime - positionS;
  playButton.firstChild.textContent = "Pause";
  movePlayhead(source);
}

function stopPlayback() {
  if (!source) return;
  source.onended = null;
  source.stop();
  [source, positionS] = [null, context.currentTime - startTimeS];
  playButton.firstChild.textContent = "Play";
}

export const togglePlayback = () => (source ? stopPlayback() : startPlayback());

export function changeGain(stepCount) {
  gainInput.stepUp(stepCount);
  gainText.textContent = `+${gainInput.value} dB`;
  if (gainNode) gainNode.gain.value = 10 ** (gainInput.value / 20);
}

gainInput.addEventListener("input", () => changeGain(0));
gainInput.addEventListener("pointerup", () => gainInput.blur()); // A focused slider takes the arrow keys.
imageSlot.addEventListener("click", ({ offsetX }) => {
  stopPlayback();
  positionS = (getWidthS() * Math.max(0, offsetX)) / plot.clientWidth;
  startPlayback();
});
changeGain(0);
