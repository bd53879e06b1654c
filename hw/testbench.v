// A self-checking bench for tritree_top, in plain Verilog. It prints PASS, or FAIL with the cause.
// Each line of inputs.hex and expected.hex is one beat: tlast, then tdata.
//   iverilog -g2005 -o bench tritree_bench.v tritree_top.v && vvp bench
`timescale 1ns / 1ps

module tritree_bench;
  // PARAMETERS

  reg [IN_BITS:0] inputs[0:INPUT_BEATS-1];
  reg [OUT_BITS:0] expected[0:RESULT_BEATS-1];
  reg aclk = 0, aresetn = 0, offered = 0, ready = 0;
  reg [15:0] noise = 1;
  integer sent = 0, taken = 0, idle = 0;
  wire [IN_BITS:0] beat = inputs[sent < INPUT_BEATS ? sent : 0];
  wire [OUT_BITS:0] result;
  wire wanted, valid;
  wire moving = offered && wanted;

  tritree_top dut (
      .aclk(aclk), .aresetn(aresetn),
      .s_axis_tdata(beat[IN_BITS-1:0]), .s_axis_tlast(beat[IN_BITS]),
      .s_axis_tvalid(offered), .s_axis_tready(wanted),
      .m_axis_tdata(result[OUT_BITS-1:0]), .m_axis_tlast(result[OUT_BITS]),
      .m_axis_tvalid(valid), .m_axis_tready(ready)
  );

  always #5 aclk = !aclk;

  initial begin
    $readmemh("inputs.hex", inputs);
    $readmemh("expected.hex", expected);
    #102 aresetn = 1;
  end

  // Gaps and stalls come from a shift register, so every simulator sees the same ones.
  always @(posedge aclk) if (aresetn) begin
    noise <= {noise[14:0], noise[15] ^ noise[13] ^ noise[12] ^ noise[10]};
    ready <= noise[0];
    idle <= moving || (valid && ready) ? 0 : idle + 1;
    if (moving) sent <= sent + 1;
    if (moving || !offered) offered <= sent + moving < INPUT_BEATS && (noise[5] || noise[9]);
    if (valid && ready) begin
      if (result !== expected[taken] || ^result === 1'bx) begin
        $display("FAIL: result beat %0d is %h, not %h", taken, result, expected[taken]);
        $fatal(1);
      end else if (taken == RESULT_BEATS - 1) begin
        $display("PASS: %0d frames", FRAMES);
        $finish;
      end
      taken <= taken + 1;
    end
    if (idle > PATIENCE || ^{wanted, valid} === 1'bx) begin
      $display("FAIL: the core stopped after %0d beats in and %0d out", sent, taken);
      $fatal(1);
    end
  end
endmodule
