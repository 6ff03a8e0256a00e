// What the API answers, as far as the pages use it.

type Status = "ready" | "waiting" | "working" | "review" | "done" | "parked";
type Spend = { usd: number; tokens: number };

interface Overview {
  project: string | null;
  base: string | null;
  has_forge: boolean;
  templates: string[];
  no_voice: string | null;
  agents: string[];
  counts: Partial<Record<Status, number>>;
  problems: string[];
}

interface Card {
  id: string;
  repo: string | null;
  title: string;
  status: Status;
  priority: string | null;
  assigned: string | null;
  after: string[];
  reason: string | null;
  outcome: string | null;
  approved_by: string | null;
  is_returned: boolean;
  agent: string | null;
  changed: string | null;
  spent: Spend;
  attempts: number;
}

type Column = { status: Status; count: number; tasks: Card[] };
type Moment = { at: string; state: string; by: string | null; reason: string | null };
type Proof = { account: string; model: string; gates: string[]; evidence: "tests" | "gates"; witnesses: string[] };
type ProofRow = { requirement: string | null; test: string; failure: string; detected_mutant_count: number | null };

interface ProofTable {
  kind: string;
  basis: string;
  rows: ProofRow[];
  changed_expectations: { test: string; old: string; new: string }[];
  survivors: string[];
  omitted_count: number;
}

interface Task extends Card {
  description: string;
  board: string;
  line: number;
  rounds: number;
  branch: string | null;
  commit: string | null;
  change: string | null;
  pull: string | null;
  timeline: Moment[];
  proof: Proof | null;
  proof_table: ProofTable | null;
  needs: Card[];
  blocks: Card[];
  sessions: { id: string; started: number; model: string }[];
}

type Diff = { commit: string | null; patch: string; is_cut: boolean };
type Landing = { landed: string[]; reasons: Record<string, string>; stopped: string | null };
type Bottle = { id: string; from: string | null; to: string[]; subject: string; body: string; time: string | null };
type Part = { name: string; usable: boolean; description: string };
type Lesson = { text: string; source: string; count: number; at: string | null };

interface Peer {
  name: string;
  stage: string;
  completed: number;
  failed: number;
  success_rate: number | null;
  last_seen: string | null;
  spent: Spend;
  dir: string | null;
  working: Card[];
  proposals_waiting: number;
}

interface Profile {
  description: string;
  role: string;
  model: string | null;
  lessons: number;
  memory: Lesson[];
  builtins: string[];
  tools: Part[];
  skills: Part[];
}

interface Agent extends Peer {
  goals: string[];
  skills: string[];
  tasks: Card[];
  bottles: Bottle[];
  proposals: { name: string; title: string; files: string[] }[];
  launch: Entry[] | null;
  profile: Profile | null;
  problem?: string;
}

type Tally = { landed: number; median_seconds: number | null; spent: Spend };
type Insights = { days: (Tally & { date: string })[]; total: Tally; budget: Spend };

/** One thing that happened in a session. */
interface Entry {
  type: string;
  content?: string;
  tool_call_id?: string;
  tool_name?: string;
  args?: Record<string, unknown>;
  is_error?: boolean;
  /** Of a spoken line. */
  item?: string;
  title?: string;
  name?: string;
  status?: string;
  outcome?: string;
  detail?: string;
}

type Question = { id: string; subject: string; details: Record<string, unknown>; always_label: string | null };

/** From the socket of a conversation. */
type News =
  | ({ type: "question" } & Question)
  | { type: "agent_working"; query: string }
  | { type: "agent_done" }
  | { type: "session_start"; session_id: string }
  | { type: "delta"; delta_type: string; content: string }
  | { type: "voice"; state: string }
  | { type: "audio_delta"; item: string; audio: string }
  | { type: "transcript"; item: string; role: string; text: string; partial: boolean }
  | { type: "error"; message: string }
  | { type: "retry"; reason: string }
  | { type: "interrupt" | "assistant" | "tool_use" | "tool_result" | "note" | "warning" };

type Props = Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>;
type Tree = { tag: string; props: Props; children: (Tree | string)[] };
type Content = Tree | string | number | false | null | undefined | Content[];

interface Page {
  /** Fetches what it shows. */
  load(): Promise<unknown>;
  title(): string;
  view(): Content;
  /** Called every second while it is open. */
  tick?(): void;
}

declare const sampleRate: number;
declare function registerProcessor(name: string, processor: unknown): void;
declare class AudioWorkletProcessor {
  port: MessagePort;
}
